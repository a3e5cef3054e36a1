package remote_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

func TestOrderedCallsStartInOrderAndThenOverlap(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		const calls = 50
		var order, want []int
		route := r.offer("Step", remote.OrderedFunc(func(_ context.Context, n int, next flow.Next) (int, error) {
			time.Sleep(time.Duration(calls-n) * time.Millisecond) // so that a later call would overtake
			if order = append(order, n); n%10 == 0 {
				return 0, remote.ErrInvalid
			}
			next()
			time.Sleep(time.Minute)
			return -n, nil
		}))
		var pending []*remote.Pending[int]
		for n := range calls {
			pending, want = append(pending, remote.Start[int](r.ctx, route, "Step", n, flow.Sender{Work: wake.NewSignal()})), append(want, n)
		}
		if _, ended, _ := pending[1].Poll(); ended {
			r.Fatal("a call ended before its method")
		}
		time.Sleep(2 * time.Minute)
		for n, p := range pending {
			if got, ended, err := p.Poll(); !ended || (err != nil) != (n%10 == 0) || err == nil && got != -n {
				r.Errorf("call %d gave %d, %v, %v", n, got, ended, err)
			}
		}
		if !slices.Equal(order, want) {
			r.Errorf("the calls started in the order %v", order)
		}
	})
}

func TestAStartedCallCanBeAbandonedOrLost(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		conn, ended := r.dial(), wake.NewSignal()
		start := func() *remote.Pending[none] {
			return remote.Start[none](r.ctx, conn.Service("test"), "Hang", "", flow.Sender{Work: ended})
		}
		start().Abandon()
		lost := start()
		if synctest.Wait(); r.hanging.Load() != 1 {
			r.Fatalf("%d methods run, want 1", r.hanging.Load())
		}
		conn.Close()
		<-ended
		_, _, err := lost.Poll()
		r.fails(err, remote.ErrOutcomeUnknown, "lost the connection")
		_, _, err = start().Poll()
		r.fails(err, remote.ErrUnreachable, "has ended")
	})
}

func TestAnOrderedCallThatWaitsLetsTheConnectionGoOn(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		ended := make(chan error, 2)
		route := r.offer("Step", remote.OrderedFunc(func(ctx context.Context, waits bool, _ flow.Next) (bool, error) {
			if waits {
				<-ctx.Done()
				ended <- ctx.Err()
			}
			return waits, nil
		}))
		start := func(waits bool) *remote.Pending[bool] {
			defer synctest.Wait()
			return remote.Start[bool](r.ctx, route, "Step", waits, flow.Sender{})
		}
		first, second := start(true), start(false)
		time.Sleep(time.Minute)
		if err := route.Conn.Ping(r.ctx); err != nil {
			r.Fatal(err)
		}
		if _, done, _ := second.Poll(); done {
			r.Fatal("a call overtook one that had not called next")
		}
		first.Abandon()
		<-ended
		synctest.Wait()
		if _, done, err := second.Poll(); !done || err != nil {
			r.Fatalf("the second call gave %v, %v", done, err)
		}
		start(true)
		route.Conn.Close()
		<-ended
	})
}

func TestAnOrderedCallThatIsHeldUpUnawaresKeepsItsConnection(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		route := r.offer("Step", remote.OrderedFunc(func(context.Context, none, flow.Next) (none, error) {
			time.Sleep(time.Minute) // as it might for a mutex
			return none{}, nil
		}))
		step := remote.Start[none](r.ctx, route, "Step", none{}, flow.Sender{})
		soon, cancel := context.WithTimeout(r.ctx, 2*time.Second)
		defer cancel()
		r.ok(route.Conn.Ping(soon))
		time.Sleep(time.Minute)
		synctest.Wait()
		if _, done, err := step.Poll(); !done || err != nil {
			r.Fatalf("the call gave %v, %v", done, err)
		}
	})
}
