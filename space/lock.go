package space

import (
	"context"
	"iter"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// A Lock is held by one process at a time, and renews itself until it is unlocked
// or the node closes. A holder that loses touch with the store sees Done close
// before the store gives the lock to another.
type Lock struct {
	store *client.Client
	hold  *client.Hold
}

// As gives a lock's holder a name that others can see, such as its address.
func As(holder string) Option { return func(o *options) { o.holder = holder } }

// Lock waits until it holds the lock of that name. Waiters are served in the order they came.
func (s *Store) Lock(ctx context.Context, name string, opts ...Option) (*Lock, error) {
	return s.lock(ctx, wire.Block, name, opts)
}

// TryLock is Lock that fails with [ErrLocked] rather than wait.
func (s *Store) TryLock(ctx context.Context, name string, opts ...Option) (*Lock, error) {
	return s.lock(ctx, wire.NoWait, name, opts)
}

func (s *Store) lock(ctx context.Context, wait wire.Wait, name string, opts []Option) (*Lock, error) {
	o := optionsOf(opts)
	store := s.rows().First()
	var attendant client.Attendant
	if o.onWait != nil && *o.onWait != nil {
		attendant = followPlace(store, *o.onWait)
	}
	hold, err := store.HoldAttended(ctx, wire.Op{
		Kind: wire.Lock, Name: name, Label: o.holder, Wait: wait, Term: o.term, Locks: &wire.LockRequest{Host: store.Hostname(ctx)},
	}, attendant)
	if err != nil {
		return nil, err
	}
	return &Lock{store, hold}, nil
}

// A Place is where a waiter stands.
type Place struct {
	// Number counts from 1. It is 0 if the store is too old to say.
	Number int `json:"place"`
	// Reason says what is in the way, such as "scope is held by nightly-ci on ci-3".
	Reason string `json:"reason"`
}

// OnWait tells report of a lock's waiter's place, and within a second of each change. Report must not block.
func OnWait(report func(Place)) Option { return func(o *options) { o.onWait = &report } }

func followPlace(store *client.Client, report func(Place)) client.Attendant {
	var last Place
	return func(ctx context.Context, op *wire.Op) error {
		for ctx.Err() == nil {
			if number, reason := store.Place(ctx, op); reason != "" && last != (Place{number, reason}) {
				last = Place{number, reason}
				report(last)
			}
			wake.Within(ctx, client.PlaceEvery, nil)
		}
		return nil
	}
}

// Token is the fencing token: higher than that of every earlier holder, across
// restarts too. A resource that refuses tokens below the highest that it has seen
// is safe even from a holder that was frozen past its deadline.
func (l *Lock) Token() uint64 { return l.hold.Reply.Number }

// Done is closed when the lock can no longer be counted on.
func (l *Lock) Done() <-chan struct{} { return l.hold.Done() }

// Err says why Done is closed, and is nil until then.
func (l *Lock) Err() error { return l.hold.Err() }

// Remaining is how long the lock is sure to last without another renewal.
func (l *Lock) Remaining() time.Duration { return l.hold.Remaining() }

// Context returns a context for the work that the lock guards. It ends with
// parent, or when Done closes.
func (l *Lock) Context(parent context.Context) (context.Context, context.CancelFunc) {
	return l.hold.Context(parent, leasing.ErrExpired)
}

// Unlock releases the lock. It fails with [leasing.ErrUnknownLease] if the store no longer had it.
func (l *Lock) Unlock(ctx context.Context) error {
	_, err := l.store.Do(ctx, wire.Op{Kind: wire.Release, Lease: l.Detach()})
	return err
}

// Detach stops renewing the lock, and returns the ID by which [Store.Leases] renews or cancels it.
func (l *Lock) Detach() leasing.ID {
	l.hold.Forget()
	return l.hold.ID()
}

// A Holder is whoever holds a lock, and so leads an election. The zero Holder is nobody.
type Holder struct {
	// Name is what it gave to [As] or Elect.
	Name  string `json:"name"`
	Token uint64 `json:"token"`
}

// Elect waits until candidate leads the election of that name. It leads until the
// lock's Done closes, and resigns with Unlock. An election is the lock of the same name.
func (s *Store) Elect(ctx context.Context, name, candidate string, opts ...Option) (*Lock, error) {
	return s.Lock(ctx, name, append([]Option{As(candidate)}, opts...)...)
}

// Holder returns who holds a lock now.
func (s *Store) Holder(ctx context.Context, name string) (Holder, error) {
	reply, err := s.rows().First().Query(ctx, wire.Op{Kind: wire.Observe, Name: name})
	return Holder{reply.More().Label, reply.Number}, err
}

// Holders yields who holds a lock now, and then each time that changes. A slow
// loop skips to the latest. An error is the last thing yielded.
func (s *Store) Holders(ctx context.Context, name string) iter.Seq2[Holder, error] {
	return func(yield func(Holder, error) bool) {
		// No token is this high, so the first answer comes at once.
		op := wire.Op{Kind: wire.Observe, Name: name, Wait: wire.Block, After: 1<<63 - 1}
		for {
			reply, err := s.rows().First().Do(ctx, op)
			if !yield(Holder{reply.More().Label, reply.Number}, err) || err != nil {
				return
			}
			op.After = reply.Number
		}
	}
}
