package space_test

import (
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
)

// lockLater returns once a waiter on the host "next" is in line.
func lockLater(t *testing.T, s *site.Site, options ...space.Option) <-chan outcome[*space.Lock] {
	node, got := s.Node("next"), make(chan outcome[*space.Lock], 1)
	go func() { got <- of(node.Lock(t.Context(), "l", options...)) }()
	time.Sleep(2 * time.Second)
	return got
}

func TestLocksListsHoldersAndWaiters(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		store := s.Node("bench").Store()
		lock, since := of(store.Lock(t.Context(), "l", space.As("ci"))).get(t), time.Now()
		of(store.Lock(t.Context(), "other")).get(t)
		places := make(chan space.Place, 10)
		lockLater(t, s, space.As("alice"), space.OnWait(func(p space.Place) { places <- p }))
		time.Sleep(time.Minute)
		if place := <-places; place != (space.Place{Number: 1, Reason: "l is held by ci on bench"}) || len(places) > 0 {
			t.Errorf("the waiter was told %+v, and %d more", place, len(places))
		}
		rows := of(store.Locks(t.Context(), "l")).get(t)
		if len(rows) != 2 || rows[0].Name != "ci" || rows[0].Host != "bench" || rows[0].Token != lock.Token() || rows[0].Since.Sub(since).Abs() > time.Second ||
			rows[1].Name != "alice" || rows[1].Host != "next" || rows[1].State != "waiting" || rows[1].Place != 1 {
			t.Errorf("the list is %+v", rows)
		}
	})
}

func TestARevokedHolderIsToldAtOnceHoweverLongItsLease(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		lock := of(s.Node("bench").Lock(t.Context(), "l", space.Lease(leasing.Forever))).get(t)
		next, operator := lockLater(t, s), s.Node("operator").Store()
		_, err := operator.Revoke(t.Context(), space.Revocation{Lock: "l", Token: lock.Token() - 1})
		wantError(t, err, space.ErrNoMatch)
		if row := of(operator.Revoke(t.Context(), space.Revocation{Lock: "l"})).get(t); row.State != "revoked" || !row.Until.IsZero() {
			t.Errorf("the holder is %+v", row)
		}
		time.Sleep(100 * time.Millisecond)
		if wantError(t, lock.Err(), space.ErrRevoked, leasing.ErrUnknownLease); !strings.Contains(lock.Err().Error(), "operator") {
			t.Error(lock.Err())
		}
		if time.Sleep(time.Minute); len(next) > 0 {
			t.Fatal("the lock passed on before its holder let go")
		}
		wantError(t, lock.Unlock(t.Context()), space.ErrRevoked)
		(<-next).get(t)
	})
}

func TestARevokedHolderThatIsCutOffStopsFirst(t *testing.T) {
	for _, now := range []bool{false, true} {
		withStore(t, func(t *testing.T, s *site.Site) {
			lock := of(s.Node("bench").Lock(t.Context(), "l", space.Lease(time.Minute))).get(t)
			next := lockLater(t, s)
			s.Partition(s.Host("bench"))
			row := of(s.Node("next").Store().Revoke(t.Context(), space.Revocation{Lock: "l", Now: now})).get(t)
			(<-next).get(t)
			if overlap := lock.Remaining() > 0; overlap != now || time.Since(row.Until).Abs() > time.Second {
				t.Errorf("with now=%v the holder has %v left, and the lock was to be free at %v", now, lock.Remaining(), row.Until)
			}
		})
	}
}
