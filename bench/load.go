package main

import (
	"cmp"
	"context"
	"math"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	callers = 64
	// p99Suffix names the 99th percentile that goes with a rate.
	p99Suffix = ".p99"
	// leastTime names the quickest operation of a suite.
	leastTime = "least"
)

// A load is what one phase measured. Its times are in microseconds.
type load struct {
	count   int
	elapsed time.Duration
	took    []float64
}

func (l *load) add(more load) {
	l.count, l.elapsed, l.took = l.count+more.count, l.elapsed+more.elapsed, append(l.took, more.took...)
}

// record notes l's rate, its 99th percentile and its least time.
func (f figures) record(name string, l load) figures {
	f[name], f[name+p99Suffix] = float64(l.count)/l.elapsed.Seconds(), quantile(l.took, 0.99)
	f[leastTime] = min(cmp.Or(f[leastTime], math.Inf(1)), quantile(l.took, 0))
	return f
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// spread has callers take the numbers from 0, and run op for each while more is true of it.
func (b *bench) spread(callers int, more func(i int, elapsed time.Duration) bool, op func(caller, i int)) load {
	var next atomic.Int64
	var running sync.WaitGroup
	took := make([][]float64, callers)
	began := time.Now()
	for caller := range callers {
		running.Go(func() {
			var own []float64
			last := time.Since(began)
			for i := int(next.Add(1) - 1); more(i, last); i = int(next.Add(1) - 1) {
				op(caller, i)
				now := time.Since(began)
				own, last = append(own, microseconds(now-last)), now
			}
			took[caller] = own
		})
	}
	running.Wait()
	l := load{elapsed: time.Since(began), took: slices.Concat(took...)}
	l.count = len(l.took)
	b.check(context.Cause(b.ctx))
	return l
}

// preload runs op n times.
func (b *bench) preload(n int, op func(i int)) {
	b.spread(callers, func(i int, _ time.Duration) bool { return i < n }, func(_, i int) { op(i) })
}

func (b *bench) loop(callers int, d time.Duration, op func(caller, i int)) load {
	return b.spread(callers, func(_ int, elapsed time.Duration) bool { return elapsed < d }, op)
}

// rate runs op from 64 callers in a closed loop, for a warm-up and then for one phase.
func (b *bench) rate(phase string, op func(caller, i int)) load {
	b.loop(callers, b.phase/5, op)
	defer b.profile(phase)()
	return b.loop(callers, b.phase, op)
}

// rateWithSnapshot is rate for a server with a log. It lasts two phases, and then goes
// on until the server has finished a snapshot since the warm-up. Snapshots names the latest.
func (b *bench) rateWithSnapshot(phase string, snapshots func() string, op func(caller, i int)) load {
	b.loop(callers, b.phase/5, op)
	defer b.profile(phase)()
	before, l := snapshots(), b.loop(callers, 2*b.phase, op)
	for snapshots() == before {
		l.add(b.loop(callers, b.phase/2, op))
	}
	return l
}

// latency runs op from one caller, and returns the median and the 99th percentile.
func (b *bench) latency(phase string, op func(i int)) (p50, p99 float64) {
	count := 0
	next := func(_, _ int) {
		op(count)
		count++
	}
	b.loop(1, b.phase/10, next)
	defer b.profile(phase)()
	took := b.loop(1, b.phase/2, next).took
	return quantile(took, 0.5), quantile(took, 0.99)
}

func (b *bench) profile(phase string) (stop func()) {
	if b.profiles == "" {
		return func() {}
	}
	f, err := os.Create(filepath.Join(b.profiles, b.String()+"."+phase+".pprof"))
	b.check(err)
	b.check(pprof.StartCPUProfile(f))
	return func() {
		pprof.StopCPUProfile()
		f.Close()
	}
}
