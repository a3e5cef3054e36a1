package events

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// cancelTimeout is how long Close tries to tell the source.
const cancelTimeout = time.Second

// An Option changes a subscription.
type Option func(*subscribeConfig)

type subscribeConfig struct {
	handback []byte
	filter   any
	term     time.Duration
	cursor   Cursor
}

// Handback attaches data that comes back, untouched, in every event.
func Handback(data []byte) Option {
	return func(c *subscribeConfig) { c.handback = slices.Clone(data) }
}

// Filter gives a [FilteredSource] the subscriber's filter.
func Filter(filter any) Option { return func(c *subscribeConfig) { c.filter = filter } }

// Lease sets the lease's term: how long the source keeps events for a
// subscriber that is out of reach. The default is 10 s, and the most is an hour.
func Lease(term time.Duration) Option { return func(c *subscribeConfig) { c.term = term } }

// Resume carries on from an earlier subscription's [Subscription.Cursor]. While
// that one's lease lasts, its filter stays in force.
func Resume(cursor Cursor) Option { return func(c *subscribeConfig) { c.cursor = cursor } }

// A Subscription is a leased interest in a source's events. It renews its
// lease, and registers again if the source restarts or moves.
type Subscription[E any] struct {
	target  remote.Target
	name    string
	config  subscribeConfig
	filter  codec.Raw
	renewer *leasing.Renewer
	ctx     context.Context // ends at Close
	cancel  context.CancelCauseFunc
	reading sync.Mutex // held by the one loop over Events

	mu     sync.Mutex
	cursor Cursor
	held   *leasing.Held
}

// Subscribe registers with the source called name at target. Every event from
// its return onwards will be delivered, or reported missed. The context bounds
// the registering only; Close ends the subscription.
func Subscribe[E any](ctx context.Context, target remote.Target, name string, options ...Option) (*Subscription[E], error) {
	s := &Subscription[E]{target: target, name: name}
	for _, option := range options {
		option(&s.config)
	}
	err := codec.Inspect(reflect.TypeFor[E]()).Receive
	if err != nil {
		return nil, fmt.Errorf("event %s: %w", name, err)
	}
	if s.filter, err = codec.Marshal(s.config.filter); err != nil {
		return nil, fmt.Errorf("filter: %w", err)
	}
	s.cursor = s.config.cursor
	s.renewer = leasing.NewRenewer(ctx, leasing.Client{Target: target, Prefix: name})
	s.ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := s.register(ctx); err != nil {
		s.Detach()
		return nil, err
	}
	return s, nil
}

func (s *Subscription[E]) register(ctx context.Context) error {
	return s.target.Try(ctx, func(route remote.Route) error {
		cursor, sent := s.Cursor(), time.Now()
		request := registerRequest{Filter: s.filter, Term: s.config.term, Lease: cursor.Lease, ID: cursor.ID, Seq: cursor.Seq}
		reply, err := remote.Call[registerReply](ctx, route, s.name+registerMethod, request, remote.Idempotent)
		if err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.held != nil {
			s.held.Release()
		}
		s.held = s.renewer.Keep(reply.Lease, leasing.KeepConfig{Since: sent})
		s.cursor.Source, _ = codec.ParseUUID(route.Service) // zero for a service that is not in lookup
		s.cursor.ID, s.cursor.Lease = reply.ID, reply.Lease.ID
		return nil
	})
}

// Cursor returns the source, the event ID, the lease, and the number of the last event yielded.
func (s *Subscription[E]) Cursor() Cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor
}

// Events yields events in order, waiting through outages. An error that matches
// [ErrMissed] marks a gap, and the loop may go on. Any other error is the last
// thing yielded. A later loop carries on where this one stopped; two at once
// take turns.
func (s *Subscription[E]) Events(ctx context.Context) iter.Seq2[Event[E], error] {
	return func(yield func(Event[E], error) bool) {
		s.reading.Lock()
		defer s.reading.Unlock()
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(s.ctx, func() { cancel(remote.ErrClosed) })()

		var err error
		for attempt := range backoff.Attempts(ctx, 20*time.Millisecond, time.Second) {
			if err != nil {
				err = s.register(ctx)
			}
			if err == nil {
				if err = s.receive(ctx, attempt, yield); err == nil {
					return
				}
			}
			if !s.canRecover(err) {
				break
			}
		}
		yield(Event[E]{}, cmp.Or(context.Cause(ctx), err))
	}
}

// receive yields from one stream. It returns nil only when the loop has stopped.
func (s *Subscription[E]) receive(ctx context.Context, attempt *backoff.Attempt, yield func(Event[E], error) bool) error {
	if s.ctx.Err() != nil {
		return remote.ErrClosed
	}
	cursor := s.Cursor()
	request := receiveRequest{Lease: cursor.Lease, After: cursor.Seq}
	for d, err := range remote.Stream[delivery](ctx, s.target, s.name+receiveMethod, request) {
		if err != nil {
			return err
		}
		if s.ctx.Err() != nil {
			return remote.ErrClosed
		}
		attempt.Progressed()
		s.mu.Lock()
		s.cursor.Seq = d.Seq
		s.mu.Unlock()

		event := Event[E]{Source: cursor.Source, ID: cursor.ID, Seq: d.Seq, Handback: slices.Clone(s.config.handback)}
		if d.Gap {
			err = ErrMissed
		} else if event.Value, err = codec.Decode[E](d.Value); err != nil {
			return fmt.Errorf("event %d of %s: %w", d.Seq, s.name, err)
		}
		if !yield(event, err) {
			return nil
		}
	}
	return errSourceClosed
}

func (s *Subscription[E]) canRecover(err error) bool {
	if route, fixed := s.target.(remote.Route); fixed && route.Conn.Err() != nil {
		return false
	}
	return fault.IsAny(err, remote.ErrUnreachable, remote.ErrOutcomeUnknown, leasing.ErrUnknownLease)
}

// Detach ends the subscription here but leaves its lease to run on, so that the
// source keeps its events for a [Resume] within the term.
func (s *Subscription[E]) Detach() {
	s.cancel(remote.ErrClosed)
	s.renewer.Close()
}

// Close ends the subscription. No event is yielded after it returns.
func (s *Subscription[E]) Close() error {
	if s.ctx.Err() != nil {
		return nil
	}
	s.Detach()
	s.mu.Lock()
	held := s.held
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), cancelTimeout)
	defer cancel()
	_ = held.Cancel(ctx) // a source that cannot be told lets the lease run out
	return nil
}
