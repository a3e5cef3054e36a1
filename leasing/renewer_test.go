package leasing

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/remote"
)

// A rig is a grantor and a renewer on two hosts.
type rig struct {
	*ledger
	holder  *memnet.Host
	client  Client
	renewer *Renewer

	mu      sync.Mutex
	batches [][]Lease
	failure error         // what attempts fail with
	delay   time.Duration // of each answer
	route   remote.Route
}

func run(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		lan := memnet.New()
		r := &rig{ledger: newLedger(t, 0), holder: lan.Host("holder")}
		ctx := lan.Host("grantor").Context(t.Context())
		server := remote.NewServer(ctx, remote.ServerConfig{})
		defer server.Close()
		server.Handle("service", r.Methods("things"), remote.Methods{"things" + renewMethod: remote.Func(r.renewSlowly)})
		listener, err := network.From(ctx).Listen(ctx, ":1")
		if err != nil {
			t.Fatal(err)
		}
		server.Serve(listener)

		ctx = r.holder.Context(t.Context())
		conn, err := remote.Dial(ctx, "grantor:1")
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		r.route, r.client = conn.Service("service"), Client{Target: r, Prefix: "things"}
		r.renewer = NewRenewer(ctx, r.client)
		defer r.renewer.Close()
		test(t, r)
	})
}

func (r *rig) Try(_ context.Context, attempt func(remote.Route) error) error {
	r.mu.Lock()
	failure := r.failure
	r.mu.Unlock()
	if failure != nil {
		return failure
	}
	return attempt(r.route)
}

func (r *rig) renewSlowly(ctx context.Context, leases []Lease) ([]time.Duration, error) {
	r.mu.Lock()
	r.batches = append(r.batches, leases)
	delay := r.delay
	r.mu.Unlock()
	terms, err := r.renewBatch(ctx, leases)
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	return terms, err
}

func (r *rig) set(failure error, delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure, r.delay = failure, delay
}

func (r *rig) renewals() [][]Lease {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.batches)
}

func TestBatchesAnswerForEachLease(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		a := r.grant("a", 0)
		leases := make([]Lease, maxBatch+2)
		leases[0], leases[maxBatch+1] = Lease{a.ID, -7}, Lease{a.ID, time.Minute}
		got, err := r.client.Renew(t.Context(), leases...)
		if err != nil {
			t.Fatal(err)
		}
		if !errors.Is(got[0].Err, remote.ErrInvalid) || !errors.Is(got[1].Err, ErrUnknownLease) || got[maxBatch+1] != (Renewal{Term: time.Minute}) {
			t.Errorf("got %v and %v", got[:2], got[maxBatch+1])
		}
		if _, err := remote.Call[[]time.Duration](t.Context(), r.route, "things"+renewMethod, leases); !errors.Is(err, remote.ErrLimit) {
			t.Errorf("an unsplit batch gave %v", err)
		}
		if errs, err := r.client.Cancel(t.Context(), ID{}, a.ID); err != nil || !errors.Is(errs[0], ErrUnknownLease) || errs[1] != nil {
			t.Errorf("got %v, %v", errs, err)
		}
		r.after(0, "a: lease cancelled")
	})
}

func TestRenewsInBatchesAtAboutAThird(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for range 500 {
			r.renewer.Keep(r.grant("a", 0), KeepConfig{})
		}
		r.after(100 * time.Second)
		if calls := len(r.renewals()); calls < 29 || calls > 37 {
			t.Errorf("%d calls in ten terms", calls)
		}
	})
}

func TestStopsAtTheDesiredEnd(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		until := time.Now().Add(25 * time.Second)
		held := r.renewer.Keep(r.grant("a", 10*time.Second), KeepConfig{Term: 4 * time.Second, Until: until})
		r.after(25*time.Second - 1)
		r.after(1, "a: lease expired")
		if !errors.Is(held.Err(), ErrFinished) {
			t.Errorf("ended with %v", held.Err())
		}
		for _, batch := range r.renewals() {
			if batch[0].Term > 4*time.Second {
				t.Errorf("asked for %v", batch[0].Term)
			}
		}
	})
}

func TestRetriesUntilExpiryThenReportsTheLastError(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		refusedDial := fault.Errorf(remote.ErrUnreachable, "%w", remote.ErrDenied)
		held := r.renewer.Keep(r.grant("a", 0), KeepConfig{})
		r.set(refusedDial, 0)
		r.after(8 * time.Second)
		r.set(nil, 0)
		r.after(time.Minute)

		r.set(refusedDial, 0)
		r.after(held.Remaining() - 1)
		if held.Err() != nil {
			t.Fatalf("ended early: %v", held.Err())
		}
		r.after(1, "a: lease expired")
		if err := held.Err(); !errors.Is(err, ErrExpired) || !errors.Is(err, refusedDial) {
			t.Errorf("ended with %v", err)
		}
	})
}

func TestDefiniteFailureIsReportedAtOnceAndTheListenerMayCallBack(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		lost, causes := r.grant("lost", 0), make(chan error, 2)
		r.renewer.Keep(lost, KeepConfig{OnEnd: func(cause error) {
			r.renewer.Keep(r.grant("replacement", 0), KeepConfig{})
			causes <- cause
		}})
		r.Revoke(lost.ID)
		r.after(DefaultTerm / 3)
		if len(causes) != 1 || !errors.Is(<-causes, ErrUnknownLease) {
			t.Error("the loss was not reported at the first renewal")
		}
		r.after(time.Minute)
	})
}

func TestHolderCountsFromWhenItSent(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.set(nil, 2*time.Second)
		held := r.renewer.Keep(r.grant("a", 0), KeepConfig{})
		for range 100 {
			r.after(300 * time.Millisecond)
			if _, state, _ := r.Get(held.ID()); held.Remaining() > state.Remaining || held.Err() != nil {
				t.Fatalf("the holder counts on %v, the grantor gives %v: %v", held.Remaining(), state.Remaining, held.Err())
			}
		}
	})
}

func TestHungRenewalBlocksNeitherTheAPINorExpiry(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		held, began := r.renewer.Keep(r.grant("a", 0), KeepConfig{}), time.Now()
		r.holder.Pause()
		time.Sleep(4 * time.Second)
		r.renewer.Keep(r.grant("b", 0), KeepConfig{}).Release()
		<-held.Done()
		if took := time.Since(began); took != DefaultTerm || !errors.Is(held.Err(), ErrExpired) {
			t.Errorf("ended after %v with %v", took, held.Err())
		}
	})
}

func TestReleaseCancelAndKeepAgain(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		unwanted := KeepConfig{OnEnd: func(cause error) { t.Errorf("told of %v", cause) }}
		r.renewer.Keep(r.grant("released", 0), unwanted).Release()
		if err := r.renewer.Keep(r.grant("cancelled", 0), unwanted).Cancel(t.Context()); err != nil {
			t.Fatal(err)
		}
		again := r.grant("again", 0)
		r.renewer.Keep(again, KeepConfig{Until: time.Now().Add(time.Second), OnEnd: unwanted.OnEnd})
		held := r.renewer.Keep(again, unwanted)
		r.after(DefaultTerm-1, "cancelled: lease cancelled")
		r.after(time.Minute, "released: lease expired")
		r.renewer.Close()
		if !errors.Is(held.Err(), remote.ErrClosed) || !errors.Is(r.renewer.Keep(again, unwanted).Err(), remote.ErrClosed) {
			t.Errorf("after Close: %v", held.Err())
		}
	})
}

func TestClockJumpRenewsAtOnceAndEndsNothing(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		held := r.renewer.Keep(r.grant("a", time.Hour), KeepConfig{})
		for i, step := range []time.Duration{50 * 365 * 24 * time.Hour, -time.Hour} {
			r.after(time.Minute)
			r.holder.StepClock(step)
			r.after(time.Second)
			if calls := len(r.renewals()); calls != i+1 || held.Err() != nil {
				t.Fatalf("%d renewals after %d jumps: %v", calls, i+1, held.Err())
			}
		}
	})
}
