package remote_test

import (
	"context"
	"iter"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/remote"
)

func collect[R any](ctx context.Context, target remote.Target, method string, arg any) (values []R, err error) {
	for value, err := range remote.Stream[R](ctx, target, method, arg) {
		if err != nil {
			return values, err
		}
		values = append(values, value)
	}
	return values, nil
}

func TestStalledReaderHoldsUpOnlyItsOwnStream(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{}, func(r *rig) {
		const total = 5000 // more than the largest frame
		conn := r.dial()
		next, stop := iter.Pull2(remote.Stream[padded](r.ctx, conn.Service("test"), "Count", total))
		defer stop()
		_, err, _ := next()
		r.ok(err)
		time.Sleep(time.Minute)
		if sent := r.sent.Load(); sent < 400 || sent > 600 {
			r.Fatalf("%d elements of 1 kB were sent to a stalled reader, want about 512", sent)
		}
		r.echoes(conn)
		if others, err := collect[padded](r.ctx, conn.Service("test"), "Count", 1000); len(others) != 1000 {
			r.Fatalf("a second stream gave %d elements, %v", len(others), err)
		}
		for want := 1; want < total; want++ {
			if got, err, _ := next(); err != nil || got.N != want {
				r.Fatalf("element %d is %d, %v", want, got.N, err)
			}
		}
		if _, err, more := next(); more {
			r.Fatalf("the stream went on: %v", err)
		}
	})
}

func TestStreamYieldsElementsBeforeItsError(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		route := r.offer("Two", remote.StreamFunc(func(_ context.Context, _ none, send func(int) error) error {
			_, _ = send(1), send(2)
			return remote.ErrDenied
		}))
		got, err := collect[int](r.ctx, route, "Two", nil)
		r.fails(err, remote.ErrDenied, "")
		if !slices.Equal(got, []int{1, 2}) {
			r.Errorf("got %v", got)
		}
	})
}

func TestPlainMethodStreamsOneElementOfAnySize(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		got, err := collect[string](r.ctx, r.dial().Service("test"), "Fill", 3<<20)
		if err != nil || len(got) != 1 || len(got[0]) != 3<<20 {
			r.Errorf("got %d elements, %v", len(got), err)
		}
	})
}

func TestStreamEndsFromEitherSide(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		ended := make(chan none, 2)
		route := r.offer("Wait", remote.StreamFunc(func(ctx context.Context, _ none, send func(int) error) error {
			_ = send(1)
			<-ctx.Done()
			ended <- none{}
			return ctx.Err()
		}))
		for range remote.Stream[int](r.ctx, route, "Wait", nil) {
			break
		}
		synctest.Wait()
		if len(ended) != 1 {
			r.Fatal("leaving the loop did not cancel the method")
		}
		time.AfterFunc(time.Second, func() { r.server.Remove("Wait") })
		_, err := collect[int](r.ctx, route, "Wait", nil)
		r.fails(err, remote.ErrOutcomeUnknown, "withdrawn")
	})
}

func TestAStreamRunsFurtherAheadOfAFastReaderButNotWithoutBound(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		route := r.dial().Service("test")
		r.net.SetLatency(5 * time.Millisecond)
		const read = 20_000 // elements of 1 kB, which take 40 round trips at 512 KiB each
		began := time.Now()
		for element, err := range remote.Stream[padded](r.ctx, route, "Count", 2*read) {
			if r.ok(err); element.N < read {
				continue
			}
			if took := time.Since(began); took < 50*time.Millisecond || took > 100*time.Millisecond {
				r.Errorf("reading took %v", took)
			}
			time.Sleep(time.Second)
			if ahead := r.sent.Load() - read; ahead > 4200 {
				r.Errorf("the stream ran %d kB ahead", ahead)
			}
			break
		}
	})
}

func TestReadersThatStallAfterReadingFastShareOneAllowance(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		route := r.dial().Service("test")
		const streams, read = 8, 5000 // elements of 1 kB
		// stall returns how many kB the stream then runs ahead.
		stall := func() (ahead int, stop func()) {
			before := r.sent.Load()
			next, stop := iter.Pull2(remote.Stream[padded](r.ctx, route, "Count", 3*read))
			for range read {
				_, err, _ := next()
				r.ok(err)
			}
			synctest.Wait()
			return int(r.sent.Load()-before) - read, stop
		}
		for round := range 2 { // The second has what the first gave back.
			total, stops := 0, []func(){}
			for range streams {
				ahead, stop := stall()
				total, stops = total+ahead, append(stops, stop)
			}
			for _, stop := range stops {
				stop()
			}
			if bound := streams*512 + 8<<10; total > bound+bound/20 || total < bound*3/4 {
				r.Errorf("in round %d the streams ran %d kB ahead, want about %d", round, total, bound)
			}
		}
	})
}
