package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	callers = 64
	// suiteTimeout bounds all load.
	suiteTimeout = 5 * time.Minute
)

type settings struct {
	phase    time.Duration
	profiles string
}

// A bench is one run of one suite. As in package testing, a failed check ends
// the goroutine that made it, and with it the run.
type bench struct {
	settings
	name     string
	ctx      context.Context
	cancel   context.CancelCauseFunc
	cleanups []func()
	stateDir string
}

func runSuite(ctx context.Context, s settings, name string) (figures, error) {
	ctx, stop := context.WithTimeout(ctx, suiteTimeout)
	defer stop()
	b := &bench{settings: s, name: name}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	var got figures
	var running sync.WaitGroup
	running.Go(func() { got = suites[name](b) })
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

// spread has callers take the numbers from 0 until op returns false, and returns the operations per second.
func (b *bench) spread(callers int, op func(caller, i int) bool) float64 {
	var next, done atomic.Int64
	var running sync.WaitGroup
	began := time.Now()
	for caller := range callers {
		running.Go(func() {
			for op(caller, int(next.Add(1)-1)) {
				done.Add(1)
			}
		})
	}
	running.Wait()
	b.check(context.Cause(b.ctx))
	return float64(done.Load()) / time.Since(began).Seconds()
}

// each runs op n times, and returns the operations per second.
func (b *bench) each(n int, op func(i int)) float64 {
	return b.spread(callers, func(_, i int) bool {
		if i < n {
			op(i)
		}
		return i < n
	})
}

// rate runs op from 64 callers in a closed loop, for a warm-up and then for one phase.
func (b *bench) rate(phase string, op func(caller, i int)) float64 {
	b.loop(callers, b.phase/5, op)
	defer b.profile(phase)()
	return b.loop(callers, b.phase, op)
}

func (b *bench) loop(callers int, d time.Duration, op func(caller, i int)) float64 {
	var over atomic.Bool
	defer time.AfterFunc(d, func() { over.Store(true) }).Stop()
	return b.spread(callers, func(caller, i int) bool {
		if over.Load() {
			return false
		}
		op(caller, i)
		return true
	})
}

// latency runs op from one caller, and returns the median and the 99th percentile in microseconds.
func (b *bench) latency(phase string, op func(i int)) (p50, p99 float64) {
	var took []float64
	count := 0
	timed := func(_, _ int) {
		began := time.Now()
		op(count)
		took = append(took, float64(time.Since(began))/float64(time.Microsecond))
		count++
	}
	b.loop(1, b.phase/5, timed)
	took = took[:0]
	defer b.profile(phase)()
	b.loop(1, b.phase, timed)
	return quantile(took, 0.5), quantile(took, 0.99)
}

func (b *bench) profile(phase string) (stop func()) {
	if b.profiles == "" {
		return func() {}
	}
	f, err := os.Create(filepath.Join(b.profiles, b.name+"."+phase+".pprof"))
	b.check(err)
	b.check(pprof.StartCPUProfile(f))
	return func() {
		pprof.StopCPUProfile()
		f.Close()
	}
}
