package remote_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

func TestNoCallOfABurstHoldsUpAnother(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		r.server.Handle("test", r.methods(), remote.Methods{"Exit": remote.Func(func(context.Context, string) (none, error) {
			runtime.Goexit()
			return none{}, nil
		})})
		route, sender := r.dial().Service("test"), flow.Sender{Work: wake.NewSignal()}
		const each = 200
		var echoes []*remote.Pending[string]
		for range each {
			remote.Start[none](r.ctx, route, "Hang", "", sender)
			remote.Start[none](r.ctx, route, "Exit", "", sender)
			echoes = append(echoes, remote.Start[string](r.ctx, route, "Echo", "hi", sender))
		}
		synctest.Wait()
		for i, echo := range echoes {
			if got, _, err := echo.Poll(); got != "hi" {
				r.Fatalf("echo %d: %q, %v", i, got, err)
			}
		}
		if got := r.hanging.Load(); got != each {
			r.Errorf("%d calls are waiting, want %d", got, each)
		}
	})
}

func TestAContextThatIsFirstUsedLateHasEndedAllTheSame(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(cancel context.CancelFunc, conn *remote.Conn)
		want error
	}{
		"by its deadline":     {func(context.CancelFunc, *remote.Conn) {}, context.DeadlineExceeded},
		"by its caller":       {func(cancel context.CancelFunc, _ *remote.Conn) { cancel() }, context.Canceled},
		"with its connection": {func(_ context.CancelFunc, conn *remote.Conn) { conn.Close() }, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, setup{}, func(r *rig) {
				r.net.SetLatency(time.Millisecond)
				seen := make(chan error, 1)
				route := r.offer("Nap", remote.Func(func(ctx context.Context, _ none) (none, error) {
					time.Sleep(time.Second)
					derived, cancel := context.WithCancel(ctx)
					defer cancel()
					seen <- context.Cause(derived)
					return none{}, nil
				}))
				timeout := time.Minute
				if errors.Is(test.want, context.DeadlineExceeded) {
					timeout = time.Second / 2
				}
				ctx, cancel := context.WithTimeout(r.ctx, timeout)
				defer cancel()
				time.AfterFunc(time.Second/4, func() { test.end(cancel, route.Conn) })
				_, _ = remote.Call[none](ctx, route, "Nap", nil)
				if err := <-seen; !errors.Is(err, test.want) {
					r.Errorf("the method saw %v, want %v", err, test.want)
				}
			})
		})
	}
}

func TestAContextEndsWithItsMethod(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		kept := make(chan context.Context, 1)
		route := r.offer("Keep", remote.Func(func(ctx context.Context, use bool) (none, error) {
			if kept <- ctx; use {
				return none{}, ctx.Err()
			}
			return none{}, nil
		}))
		for _, use := range []bool{false, true} {
			_, err := remote.Call[none](r.ctx, route, "Keep", use)
			r.ok(err)
			synctest.Wait()
			if ctx := <-kept; !errors.Is(ctx.Err(), context.Canceled) || !wake.IsClosed(ctx.Done()) {
				r.Errorf("used before %t: the context goes on, with %v", use, ctx.Err())
			}
		}
	})
}
