package space_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// backlog returns a store in memory, on the loopback, with that many jobs whose frames are 100 or more.
func backlog(b *testing.B, size int) (*djinn.Node, *space.Typed[Job]) {
	node := djinntest.Start(b).Join()
	jobs := space.Of[Job](node.Space("render"))
	for from := 0; from < size; from += 10_000 {
		check(jobs.Write(b.Context(), frames(100+from, 10_000)...))
	}
	return node, jobs
}

// writeAndTake takes a job from behind the backlog.
func writeAndTake(ctx context.Context, jobs *space.Typed[Job], template tuple.Template) error {
	if err := jobs.Write(ctx, Job{7}); err != nil {
		return err
	}
	_, err := jobs.Take(ctx, template)
	return err
}

// BenchmarkRangeTake has one caller. The first take, which builds the ordered index, is not timed.
func BenchmarkRangeTake(b *testing.B) {
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			_, jobs := backlog(b, size)
			low := tuple.Where("frame<100")
			check(writeAndTake(b.Context(), jobs, low))
			for b.Loop() {
				check(writeAndTake(b.Context(), jobs, low))
			}
		})
	}
}

// BenchmarkWriteBeside times one caller's writes to another space, while 64 callers
// write and take behind 1,000,000 jobs. Each load starts cold, with no ordered index.
func BenchmarkWriteBeside(b *testing.B) {
	for _, load := range [][2]string{{"indexed", "frame=7"}, {"range", "frame<100"}, {"scan", "frame~^.$"}} {
		b.Run(load[0], func(b *testing.B) {
			node, jobs := backlog(b, 1_000_000)
			ctx, stop := context.WithCancel(b.Context())
			var callers sync.WaitGroup
			var takes atomic.Int64
			for range 64 {
				callers.Go(func() {
					for template := tuple.Where(load[1]); ctx.Err() == nil; takes.Add(1) {
						if err := writeAndTake(ctx, jobs, template); err != nil && !errors.Is(err, context.Canceled) {
							b.Error(err)
						}
					}
				})
			}
			var waits []time.Duration
			for other := space.Of[Job](node.Space("other")); b.Loop(); {
				start := time.Now()
				check(other.Write(ctx, Job{}))
				waits = append(waits, time.Since(start))
			}
			b.ReportMetric(float64(takes.Load())/b.Elapsed().Seconds(), "takes/s")
			stop()
			callers.Wait()
			slices.Sort(waits)
			b.ReportMetric(float64(waits[len(waits)*99/100].Microseconds()), "p99-µs")
			b.ReportMetric(float64(waits[len(waits)-1].Microseconds()), "max-µs")
		})
	}
}

// BenchmarkRetry moves every second failure back, and gives the longest that another node's write waited meanwhile.
func BenchmarkRetry(b *testing.B) {
	for _, size := range []int{100_000, 400_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			site := djinntest.Start(b)
			node, other := site.Join(), space.Of[Job](site.Join().Space("other"))
			jobs, failed := space.Of[Job](node.Space("render")), space.Of[Job](node.Space("render.failed"))
			check(other.Write(b.Context()))
			var longest time.Duration
			for b.Loop() {
				b.StopTimer()
				check(errors.Join(jobs.Delete(b.Context()), failed.Delete(b.Context())))
				for from := 0; from < 2*size; from += 10_000 {
					check(failed.Write(b.Context(), frames(from, 10_000)...))
				}
				b.StartTimer()
				stop := timeWrites(b.Context(), other)
				moved, err := space.Retry(b.Context(), jobs, tuple.Where("frame~[02468]$"))
				check(err)
				count, err := jobs.Count(b.Context()) // which waits for the end of the commit
				check(err)
				if longest = max(longest, stop()); moved != size || count != size {
					b.Fatalf("moved %d, and %d arrived", moved, count)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/tuple")
			b.ReportMetric(float64(longest.Microseconds()), "max-µs")
		})
	}
}

// timeWrites writes a job every millisecond, until stop returns the longest that one took.
func timeWrites(ctx context.Context, jobs *space.Typed[Job]) (stop func() time.Duration) {
	pauses, cancel := context.WithCancel(ctx)
	var writing sync.WaitGroup
	var longest time.Duration
	writing.Go(func() {
		wake.Every(pauses, time.Millisecond, func() {
			start := time.Now()
			check(jobs.Write(ctx, Job{}))
			longest = max(longest, time.Since(start))
		})
	})
	return func() time.Duration {
		cancel()
		writing.Wait()
		return longest
	}
}
