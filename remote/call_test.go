package remote_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/remote"
)

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{}, func(r *rig) {
		route := r.dial().Service("test")
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				want := strings.Repeat(strconv.Itoa(i), i*20)
				if got, err := remote.Call[string](r.ctx, route, "Echo", want); err != nil || got != want {
					r.Errorf("call %d got %d bytes, %v", i, len(got), err)
				}
			})
		}
		callers.Wait()
	})
}

func TestErrorsKeepTheirIdentity(t *testing.T) {
	jam, empty := remote.NewError("printer.jam", "jam"), remote.NewError("printer.empty", "empty")
	for name, c := range map[string]struct{ returned, is, isNot error }{
		"wrapped":             {fmt.Errorf("tray 2: %w", jam), remote.NewError("printer.jam", "other words"), empty},
		"joined":              {errors.Join(jam, remote.ErrLimit), remote.ErrLimit, remote.ErrInvalid},
		"context":             {fmt.Errorf("slow: %w", context.DeadlineExceeded), context.DeadlineExceeded, context.Canceled},
		"its own call failed": {errors.Join(jam, remote.ErrUnreachable), jam, remote.ErrUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, setup{}, func(r *rig) {
				route := r.offer("Fail", remote.Func(func(context.Context, none) (none, error) { return none{}, c.returned }))
				_, err := remote.Call[none](r.ctx, route, "Fail", nil)
				r.fails(err, c.is, c.returned.Error())
				if errors.Is(err, c.isNot) {
					r.Errorf("%v matches %v", err, c.isNot)
				}
			})
		})
	}
}

func TestBadCallsFailAlone(t *testing.T) {
	runOpenAndKeyed(t, remote.ServerConfig{}, func(r *rig) {
		conn := r.dial()
		r.server.Handle("more", remote.Methods{
			"Panic": remote.Func(func(context.Context, none) (none, error) { panic(remote.ErrInvalid) }),
			"Pad":   remote.Func(func(context.Context, padded) (none, error) { return none{}, nil }),
		})
		for _, c := range []struct {
			service, method string
			arg             any
			kind            error
			mentions        string
		}{
			{"absent", "Echo", "", remote.ErrUnreachable, `"absent"`},
			{"test", "Ech", "", remote.ErrNoMethod, "Count, Echo, Fill, Hang"},
			{"test", "Echo", 7, remote.ErrInvalid, "argument of Echo"},
			{"test", "Count", 1, remote.ErrInvalid, "is a stream"},
			{"test", "Echo", strings.Repeat("x", remote.MaxFrameSize), remote.ErrLimit, "frame size"},
			{"test", "Fill", remote.MaxFrameSize, remote.ErrLimit, "frame size"},
			{"more", "Pad", map[string]int{"m": 1}, remote.ErrInvalid, `"m"`},
		} {
			_, err := remote.Call[string](r.ctx, conn.Service(c.service), c.method, c.arg, remote.Strict)
			r.fails(err, c.kind, c.mentions)
		}
		_, err := remote.Call[none](r.ctx, conn.Service("more"), "Pad", map[string]int{"m": 1})
		r.ok(err)
		if _, err := remote.Call[none](r.ctx, conn.Service("more"), "Panic", nil); err == nil || !strings.Contains(err.Error(), "panicked") {
			r.Errorf("a panic gave %v", err)
		}
		largest := strings.Repeat("x", remote.MaxFrameSize-100)
		if got, err := remote.Call[string](r.ctx, conn.Service("test"), "Echo", largest); got != largest {
			r.Errorf("a call just inside the limit gave %d bytes, %v", len(got), err)
		}
	})
}

func TestDeadlineAndCancellationReachTheMethod(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		route := r.offer("Left", remote.Func(func(ctx context.Context, _ none) (time.Duration, error) {
			deadline, _ := ctx.Deadline()
			return time.Until(deadline), nil
		}))
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		if left, err := remote.Call[time.Duration](ctx, route, "Left", nil); left != time.Minute {
			r.Errorf("the method had %v, %v", left, err)
		}
		result := r.hang(ctx, route.Conn, "")
		before := r.hanging.Load()
		cancel()
		r.fails(<-result, context.Canceled, "")
		synctest.Wait()
		if after := r.hanging.Load(); before != 1 || after != 0 {
			r.Errorf("%d methods ran before the cancellation and %d after", before, after)
		}
	})
}

// redial is a target that opens a new connection for each of up to three attempts.
type redial struct{ *rig }

func (d redial) Try(_ context.Context, attempt func(remote.Route) error) (err error) {
	for range 3 {
		if err = attempt(d.dial().Service("Once")); !errors.Is(err, remote.ErrUnreachable) {
			break
		}
	}
	return err
}

func TestOnlyIdempotentCallsAreRepeated(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		runs := make(chan none, 10)
		r.offer("Once", remote.Func(func(context.Context, none) (none, error) {
			if runs <- (none{}); len(runs) <= 2 {
				r.net.Host("server").CutConnections()
			}
			return none{}, nil
		}))
		_, err := remote.Call[none](r.ctx, redial{r}, "Once", nil)
		r.fails(err, remote.ErrOutcomeUnknown, "lost the connection")
		if len(runs) != 1 {
			r.Fatalf("a plain call ran %d times", len(runs))
		}
		if _, err = remote.Call[none](r.ctx, redial{r}, "Once", nil, remote.Idempotent); err != nil || len(runs) != 3 {
			r.Fatalf("an idempotent call ran %d times: %v", len(runs)-1, err)
		}
	})
}

func TestInlineCallsRunInOrder(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		var order []int
		route := r.offer("Note", remote.Func(func(_ context.Context, n int) (none, error) {
			order = append(order, n)
			return none{}, nil
		}).Inline())
		r.net.Host("server").Pause()
		var callers sync.WaitGroup
		for i := range 100 {
			callers.Go(func() {
				if _, err := remote.Call[none](r.ctx, route, "Note", i); err != nil {
					r.Error(err)
				}
			})
			synctest.Wait()
		}
		r.net.Host("server").Resume()
		callers.Wait()
		if len(order) != 100 || !slices.IsSorted(order) {
			r.Errorf("ran in the order %v", order)
		}
	})
}

func TestListMethods(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		got, err := remote.ListMethods(r.ctx, r.dial().Service("test"))
		r.ok(err)
		want := []remote.MethodInfo{
			{Name: "Count", Arg: "int", Result: "{n: int, pad: text}", Stream: true},
			{Name: "Echo", Arg: "text", Result: "text", Doc: "repeats"},
			{Name: "Fill", Arg: "int", Result: "text"},
			{Name: "Hang", Arg: "text"},
		}
		if !slices.Equal(got, want) {
			r.Errorf("got %+v", got)
		}
	})
}

func TestGuardRunsBeforeEachMethod(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		r.server.Handle("test", r.methods().Guard(func(ctx context.Context, method string) error {
			if method == "Echo" {
				return nil
			}
			return fmt.Errorf("%w: %s, local %v", remote.ErrDenied, method, remote.PeerFrom(ctx).Local)
		}))
		conn := r.dial()
		r.echoes(conn)
		_, err := collect[padded](r.ctx, conn.Service("test"), "Count", 1)
		r.fails(err, remote.ErrDenied, "Count, local false")
	})
}
