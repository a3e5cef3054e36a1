package space_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
)

func awaitLock(t *testing.T, store *space.Store, options ...space.Option) <-chan outcome[*space.Lock] {
	t.Helper()
	return blocked(t, func() (*space.Lock, error) { return store.Lock(t.Context(), "door", options...) })
}

func TestLockGoesToWaitersInOrderWithRisingTokens(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, a, b := t.Context(), s.Node("a"), s.Node("b")
		first := of(a.Lock(ctx, "door")).get(t)
		wantError(t, of(b.Store().TryLock(ctx, "door")).err, space.ErrLocked)
		wantError(t, of(b.Lock(within(t, time.Second), "door")).err, space.ErrLocked, context.DeadlineExceeded)
		waitingB, waitingA := awaitLock(t, b.Store()), awaitLock(t, a.Store())
		time.Sleep(time.Minute)

		must(t, first.Unlock(ctx))
		second := (<-waitingB).get(t)
		stillBlocked(t, waitingA)
		start := time.Now()
		b.Close()
		third := (<-waitingA).get(t)
		if first.Token() >= second.Token() || second.Token() >= third.Token() || time.Since(start) > 0 {
			t.Errorf("tokens %d, %d, %d, the last after %v", first.Token(), second.Token(), third.Token(), time.Since(start))
		}
		wantError(t, first.Unlock(ctx), leasing.ErrUnknownLease)
	})
}

func TestCutOffHolderStopsBeforeTheNextStarts(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		holder := of(s.Node("a").Lock(t.Context(), "door", space.Lease(2*time.Second))).get(t)
		guarded, stop := holder.Context(t.Context())
		defer stop()
		next := awaitLock(t, s.Node("b").Store())
		time.Sleep(time.Second)
		s.Partition(s.Host("a"))
		(<-next).get(t)
		if holder.Remaining() != 0 {
			t.Errorf("both hold the lock, for %v", holder.Remaining())
		}
		<-guarded.Done()
		wantError(t, context.Cause(guarded), leasing.ErrExpired)
	})
}

func TestWaiterWhoseLeaseEndedIsNotToldThatItHolds(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx := t.Context()
		holder := of(s.Node("a").Lock(ctx, "door")).get(t)
		cutOff := awaitLock(t, s.Node("b").Store(), space.Lease(time.Second))
		next := awaitLock(t, s.Node("c").Store())

		// The grant to b is held up in the network until its lease is over.
		s.Host("b").Pause()
		must(t, holder.Unlock(ctx))
		second := (<-next).get(t)
		s.Host("b").Resume()
		stillBlocked(t, cutOff)
		must(t, second.Unlock(ctx))
		if last := (<-cutOff).get(t); last.Token() <= second.Token() {
			t.Errorf("token %d came after %d", last.Token(), second.Token())
		}
	})
}

func TestLockSurvivesRestartAndTokensRiseAcrossEmptyOnes(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, hub, node := t.Context(), s.Server("hub", site.OnDisk), s.Node("a")
		lock := of(node.Lock(ctx, "door")).get(t)
		s.Kill("hub", hub)
		time.Sleep(2 * time.Second)
		hub = s.Server("hub", site.OnDisk)
		time.Sleep(30 * time.Second)
		must(t, lock.Err())
		wantError(t, of(s.Node("b").Store().TryLock(ctx, "door")).err, space.ErrLocked)
		hub.Close()

		hub = s.Server("other", named("scratch"))
		store := node.Store("scratch")
		before := of(store.Lock(ctx, "door")).get(t)
		s.Kill("other", hub)
		time.Sleep(time.Second)
		s.Server("other", named("scratch"))
		after := of(store.Lock(within(t, time.Minute), "door")).get(t)
		if <-before.Done(); after.Token() <= before.Token() {
			t.Errorf("token %d came after %d", after.Token(), before.Token())
		}
	})
}

func TestElection(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, a, b := t.Context(), s.Node("a"), s.Node("b").Store()
		next, stop := iter.Pull2(b.Holders(ctx, "boss"))
		defer stop()
		leader := func() outcome[space.Holder] {
			holder, err, _ := next()
			return of(holder, err)
		}
		want(t, leader(), space.Holder{})
		first := of(a.Store().Elect(ctx, "boss", "a")).get(t)
		want(t, leader(), space.Holder{Name: "a", Token: first.Token()})
		campaign := blocked(t, func() (*space.Lock, error) { return b.Elect(ctx, "boss", "b") })
		s.Kill("a", a)
		second := leader()
		want(t, second, space.Holder{Name: "b", Token: (<-campaign).get(t).Token()})
		want(t, of(b.Holder(ctx, "boss")), second.value)
	})
}
