package space

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// An Event says that a tuple was written, or became available.
type Event[T any] struct {
	// Seq rises by one with each event of a subscription, and by more across a gap.
	Seq   uint64
	Value T
}

// A Subscription is an interest in a space. It lasts until it is closed, through
// restarts and failovers of the store. In a transaction it also sees that
// transaction's writes at once, and ends with it.
type Subscription[T any] struct {
	feed *client.Feed

	reading sync.Mutex
	last    uint64
	closed  atomic.Bool
}

// Notify subscribes to later writes that match any of the templates, or to all if
// none is given. A transaction's writes count when it commits. The context bounds
// the subscribing only.
func (s *Typed[T]) Notify(ctx context.Context, templates ...tuple.Template) (*Subscription[T], error) {
	return s.subscribe(ctx, wire.Written, templates)
}

// NotifyVisible is Notify that also tells of tuples that come back from a claim
// or from a take that was undone.
func (s *Typed[T]) NotifyVisible(ctx context.Context, templates ...tuple.Template) (*Subscription[T], error) {
	return s.subscribe(ctx, wire.Visible, templates)
}

// NotifyAvailable is NotifyVisible that also tells of tuples whose last read lock
// is released: every moment at which a take could newly succeed.
func (s *Typed[T]) NotifyAvailable(ctx context.Context, templates ...tuple.Template) (*Subscription[T], error) {
	return s.subscribe(ctx, wire.Available, templates)
}

func (s *Typed[T]) subscribe(ctx context.Context, level wire.Level, templates []tuple.Template) (*Subscription[T], error) {
	op, err := search[T](wire.Subscribe, wire.NoWait, orAll(templates)...)
	op.Level = level
	for i := 0; i < len(s.rows) && err == nil; i++ {
		err = s.address(ctx, s.rows[i], &op)
	}
	if err != nil {
		return nil, err
	}
	feed, err := client.Subscribe(ctx, s.rows, op)
	if err != nil {
		return nil, err
	}
	return &Subscription[T]{feed: feed}, nil
}

// Events yields events in order. The loop may go on after an error that matches
// [events.ErrMissed], which marks a gap, or one for a tuple that does not fit in a
// T. Any other error is the last thing yielded. A later loop carries on where this
// one stopped; two at once take turns.
func (s *Subscription[T]) Events(ctx context.Context) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		s.reading.Lock()
		defer s.reading.Unlock()
		for more := true; more; {
			t, seq, err := s.feed.Next(ctx, s.last)
			if s.closed.Load() {
				err = remote.ErrClosed
			}
			event := Event[T]{Seq: seq}
			s.last, more = seq, err == nil || errors.Is(err, events.ErrMissed)
			if err == nil {
				event.Value, err = valueOf[T](t)
			}
			more = yield(event, err) && more
		}
	}
}

// Close ends the subscription. No event is yielded after it returns.
func (s *Subscription[T]) Close() error {
	s.closed.Store(true)
	s.feed.Close(remote.ErrClosed)
	return nil
}
