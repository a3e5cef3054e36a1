package client

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

func answering(name string, err error) remote.Methods {
	return remote.Methods{"name": remote.Func(func(context.Context, struct{}) (string, error) { return name, err })}
}

func (r *rig) expectDaemon(want string) {
	r.t.Helper()
	if got, err := Call[string](r.ctx, r.link, "name", nil); got != want {
		r.t.Fatalf("the daemon is %q (%v), want %q", got, err, want)
	}
}

func TestOnlyARefusalIsFinal(t *testing.T) {
	for failure, final := range map[error]bool{
		remote.ErrInvalid: true, remote.ErrLimit: true, remote.ErrDenied: true, wire.ErrAborted: true, wire.ErrInDoubt: true,
		remote.ErrUnreachable: false, errors.New("the daemon is stopping"): false,
	} {
		onRig(t, func(t *testing.T, r *rig) {
			var calls atomic.Int32
			r.serve("a", remote.Methods{"try": remote.Func(func(context.Context, struct{}) (bool, error) {
				if calls.Add(1) == 1 {
					return false, failure
				}
				return true, nil
			})})
			if repeated, err := Call[bool](r.ctx, r.link, "try", nil); repeated == final || errors.Is(err, failure) != final {
				t.Errorf("after %q: repeated is %v, and the error %v", failure, repeated, err)
			}
		})
	}
}

func TestAWaitSaysThatNoServerIsInReach(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		_, err := Call[string](r.within(time.Second), r.link, "name", nil)
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, discovery.ErrNoRegistrar) {
			t.Errorf("got %v", err)
		}
	})
}

func TestALinkWaitsForItsOwnDaemonBeforeItFailsOver(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.serve("a", answering("a", nil))
		r.expectDaemon("a")
		r.serve("b", answering("b", nil))
		time.Sleep(time.Minute)
		r.Cut(r.Host("client"), r.Host("a"))
		r.expectDaemon("a")

		r.Host("a").Kill()
		killed := time.Now()
		r.expectDaemon("b")
		if waited := time.Since(killed); waited < failoverDelay || waited > 2*failoverDelay {
			t.Errorf("it failed over after %v", waited)
		}
	})
}

func TestALinkLeavesAServerWhoseDaemonFails(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.serve("a", answering("", errors.New("the daemon is stopping")))
		if _, err := Call[string](r.within(time.Second), r.link, "name", nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		r.serve("b", answering("b", nil))
		r.expectDaemon("b")
	})
}
