package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
)

// suiteTimeout bounds all load.
const suiteTimeout = 5 * time.Minute

type settings struct {
	phase    time.Duration
	profiles string
}

// A bench is one run of one suite. As in package testing, a failed check ends
// the goroutine that made it, and with it the run.
type bench struct {
	settings
	setup
	ctx      context.Context
	cancel   context.CancelCauseFunc
	cleanups []func()
	stateDir string
	// serverEnv is added to the environment of the servers that start from now on.
	serverEnv []string
}

func runSuite(ctx context.Context, s settings, which setup) (figures, error) {
	ctx, stop := context.WithTimeout(ctx, suiteTimeout)
	defer stop()
	b := &bench{settings: s, setup: which}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	var got figures
	var running sync.WaitGroup
	running.Go(func() {
		got = suites[b.suite](b)
		b.expect(got[leastTime] >= microseconds(b.roundTrip), "one that did not pass the relay")
	})
	running.Wait()
	err := context.Cause(b.ctx)
	b.cancel(nil)
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
	runtime.GC()
	return got, err
}

func (b *bench) cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) check(err error) {
	if err != nil {
		b.cancel(err)
		runtime.Goexit()
	}
}

// expect checks an answer.
func (b *bench) expect(ok bool, what string) {
	if !ok {
		b.check(fmt.Errorf("wrong answer: %s", what))
	}
}

func (b *bench) tempDir() string {
	dir, err := os.MkdirTemp("", "djinn-bench-")
	b.check(err)
	b.cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func (b *bench) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.ctx.Done():
		runtime.Goexit()
	}
}

// until retries what fails while a server starts.
func (b *bench) until(try func() error) {
	deadline := time.Now().Add(30 * time.Second)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			b.check(err)
		}
		b.sleep(20 * time.Millisecond)
	}
}
