package leasing

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/remote"
)

// A ledger is a grantor that notes how its leases end.
type ledger struct {
	*Grantor[string]
	t     *testing.T
	noted sync.Mutex
	ends  []string
}

func newLedger(t *testing.T, maxTerm time.Duration) *ledger {
	l := &ledger{t: t}
	l.Grantor = NewGrantor(GrantorConfig[string]{MaxTerm: maxTerm, OnEnd: func(name string, cause error) {
		l.noted.Lock()
		defer l.noted.Unlock()
		l.ends = append(l.ends, name+": "+cause.Error())
	}})
	t.Cleanup(func() { l.Close() })
	return l
}

func (l *ledger) grant(name string, term time.Duration) Lease {
	l.t.Helper()
	granted, err := l.Grant(name, term)
	if err != nil {
		l.t.Fatal(err)
	}
	return granted
}

// after waits, and checks exactly what has ended since the last check.
func (l *ledger) after(wait time.Duration, want ...string) {
	l.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	l.noted.Lock()
	defer l.noted.Unlock()
	if !slices.Equal(l.ends, want) {
		l.t.Fatalf("ended: %q, want %q", l.ends, want)
	}
	l.ends = nil
}

// stall makes the grantor find that time has passed without it.
func (l *ledger) stall(d time.Duration) {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start = l.start.Add(-d)
}

func TestGrantNeverExceedsTheRequestOrTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		capped, uncapped := newLedger(t, time.Minute), newLedger(t, 0)
		for asked, want := range map[time.Duration]time.Duration{
			time.Second: time.Second, time.Hour: time.Minute, Forever: time.Minute, Any: DefaultTerm, 0: DefaultTerm,
		} {
			if got := capped.grant("", asked).Term; got != want {
				t.Errorf("asked for %v, got %v, want %v", asked, got, want)
			}
		}
		if _, err := capped.Grant("", -2); !errors.Is(err, remote.ErrInvalid) {
			t.Errorf("a negative term gave %v", err)
		}
		time.Sleep(time.Second)
		uncapped.grant("forever", Forever)
		uncapped.grant("nearly", Forever-1)
		uncapped.after(1000 * time.Hour)
	})
}

func TestExpiryIsNeitherEarlyNorLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, 0)
		l.after(time.Hour) // an idle grantor has not stalled
		l.grant("b", 10*time.Second)
		l.grant("a", 30*time.Millisecond)
		l.after(30*time.Millisecond - 1)
		l.after(1, "a: lease expired")
		l.after(9970*time.Millisecond - 1)
		l.after(1, "b: lease expired")
	})
}

func TestRenewalCountsFromNowAndARefusalChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, 0)
		id := l.grant("a", time.Minute).ID
		l.after(time.Second)
		if term, err := l.Renew(id, 5*time.Second); term != 5*time.Second {
			t.Fatalf("got %v, %v", term, err)
		}
		if _, err := l.Renew(id, -5); !errors.Is(err, remote.ErrInvalid) {
			t.Fatalf("got %v", err)
		}
		l.after(5*time.Second - 1)
		l.after(1, "a: lease expired")
	})
}

func TestEndedLeaseIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, 0)
		cancelled, revoked, unswept := l.grant("a", 0).ID, l.grant("b", 0).ID, l.grant("c", time.Millisecond).ID
		if err := l.Cancel(cancelled); err != nil {
			t.Fatal(err)
		}
		l.Revoke(revoked)
		l.Close()
		time.Sleep(time.Millisecond)
		for i, id := range []ID{cancelled, revoked, unswept, {}} {
			_, renewErr := l.Renew(id, 0)
			if cancelErr := l.Cancel(id); !errors.Is(renewErr, ErrUnknownLease) || !errors.Is(cancelErr, ErrUnknownLease) {
				t.Errorf("lease %d: renewing gave %v, cancelling %v", i, renewErr, cancelErr)
			}
		}
		l.after(0, "a: lease cancelled")
	})
}

func TestStallGivesOneMoreTermOncePerRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, 0)
		l.grant("dead", 10*time.Second)
		alive := l.grant("alive", 10*time.Second)
		l.stall(40 * time.Second)
		l.after(9 * time.Second)
		if _, err := l.Renew(alive.ID, alive.Term); err != nil {
			t.Fatal(err)
		}
		l.stall(40 * time.Second)
		l.after(watchInterval, "dead: lease expired")
		l.after(9 * time.Second)
		l.after(time.Second+watchInterval, "alive: lease expired")
	})
}

func TestRepeatedRestartsDoNotKeepADeadLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, 0)
		id := l.grant("a", 10*time.Second).ID
		for range 3 {
			l.after(4 * time.Second)
			value, state, err := l.Get(id)
			if err != nil {
				t.Fatal(err)
			}
			l = newLedger(t, 0)
			l.Restore(id, value, state)
		}
		l.after(2*time.Second - 1)
		l.after(1, "a: lease expired")
	})
}
