package events

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

const (
	defaultBacklog        = 4096
	defaultMaxSubscribers = 4096
	defaultMaxTerm        = time.Hour
	backlogBytes          = 8 << 20
	maxEventSize          = 1<<20 + 4<<10 // the largest tuple, and something around it
	sendBatch             = 64
)

var errSourceClosed = fault.Errorf(remote.ErrOutcomeUnknown, "the event source was closed")

// A SourceOption changes a source's limits.
type SourceOption func(*sourceConfig)

type sourceConfig struct {
	backlog, maxSubscribers int
}

// Backlog sets how many events are kept for a subscriber that is slow or out of
// reach. The default is 4,096. They are also limited to 8 MiB.
func Backlog(events int) SourceOption { return func(c *sourceConfig) { c.backlog = events } }

// MaxSubscribers caps the subscriptions. The default is 4,096.
func MaxSubscribers(n int) SourceOption { return func(c *sourceConfig) { c.maxSubscribers = n } }

// A Source sends every subscriber the same events. It is safe for concurrent use.
type Source[E any] struct {
	all *FilteredSource[struct{}, E]
}

// NewSource returns a source that clients subscribe to by name. Close it when done.
func NewSource[E any](name string, options ...SourceOption) *Source[E] {
	return &Source[E]{NewFilteredSource[struct{}, E](name, options...)}
}

// Emit sends value to every subscriber. It never waits for one, and fails only
// if value cannot be encoded or is over 1 MiB.
func (s *Source[E]) Emit(value E) error {
	return s.all.Emit(value, func(struct{}) bool { return true })
}

// Methods returns the methods to offer with the service's own.
func (s *Source[E]) Methods() remote.Methods { return s.all.Methods() }

// Close ends every subscription.
func (s *Source[E]) Close() error { return s.all.Close() }

// A FilteredSource is a [Source] whose subscribers each give a [Filter] of type
// F to say which events they want. If *F has a method
// Admit(context.Context) error, it is run on each new filter with the context
// of the subscriber's call. It may change the filter, and an error refuses it.
type FilteredSource[F, E any] struct {
	name    string
	config  sourceConfig
	grantor *leasing.Grantor[*subscriber[F]]
	ctx     context.Context // ends at Close
	cancel  context.CancelCauseFunc

	mu          sync.Mutex
	subscribers map[*subscriber[F]]struct{}
}

type subscriber[F any] struct {
	id     uint64
	filter F
	log    *sequence.Log[codec.Raw] // an empty entry is an event that could not be sent
	ctx    context.Context          // ends with the subscription
	cancel context.CancelCauseFunc
}

// NewFilteredSource returns a source that clients subscribe to by name. Close it when done.
func NewFilteredSource[F, E any](name string, options ...SourceOption) *FilteredSource[F, E] {
	s := &FilteredSource[F, E]{name: name, subscribers: map[*subscriber[F]]struct{}{}}
	for _, option := range options {
		option(&s.config)
	}
	s.config.backlog = cmp.Or(s.config.backlog, defaultBacklog)
	s.config.maxSubscribers = cmp.Or(s.config.maxSubscribers, defaultMaxSubscribers)
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.grantor = leasing.NewGrantor(leasing.GrantorConfig[*subscriber[F]]{
		MaxTerm: defaultMaxTerm,
		OnEnd:   func(sub *subscriber[F], _ error) { s.remove(sub) },
	})
	return s
}

// Emit sends value to the subscribers whose filters wants accepts, as
// [Source.Emit] does. Wants must not call the source.
func (s *FilteredSource[F, E]) Emit(value E, wants func(filter F) bool) error {
	encoded, err := s.encode(value)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for sub := range s.subscribers {
		if wants(sub.filter) {
			sub.log.Append(encoded, len(encoded))
		}
	}
	return nil
}

// EmitEach is Emit for events that depend on the filter, or are costly to make:
// each subscriber gets what event returns for it, if anything. If that cannot be
// sent, the subscriber sees [ErrMissed] in its place.
func (s *FilteredSource[F, E]) EmitEach(event func(filter F) (value E, ok bool)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failure error
	distinct := map[codec.Raw]codec.Raw{} // so that the subscribers who get the same event share it
	for sub := range s.subscribers {
		if value, ok := event(sub.filter); ok {
			encoded, err := s.encode(value)
			failure = cmp.Or(failure, err)
			encoded = cmp.Or(distinct[encoded], encoded)
			distinct[encoded] = encoded
			sub.log.Append(encoded, len(encoded))
		}
	}
	return failure
}

func (s *FilteredSource[F, E]) encode(value E) (codec.Raw, error) {
	encoded, err := codec.Marshal(value)
	if err == nil && len(encoded) > maxEventSize {
		err = fault.Limit("event size", len(encoded), maxEventSize)
	}
	if err != nil {
		return "", fmt.Errorf("event %s: %w", s.name, err)
	}
	return encoded, nil
}

// Methods returns the methods to offer with the service's own. The one under
// the source's name streams bare values for as long as the caller stays, which
// is what "djinn call" uses.
func (s *FilteredSource[F, E]) Methods() remote.Methods {
	methods := s.grantor.Methods(s.name)
	methods[s.name] = remote.StreamFunc(s.tail).Doc("events")
	methods[s.name+registerMethod] = remote.Func(s.register)
	methods[s.name+receiveMethod] = remote.StreamFunc(s.receive)
	return methods
}

// Close ends every subscription.
func (s *FilteredSource[F, E]) Close() error {
	s.cancel(errSourceClosed)
	return s.grantor.Close()
}

func (s *FilteredSource[F, E]) add(ctx context.Context, filter F, id, last uint64) (*subscriber[F], error) {
	if v, ok := any(&filter).(interface{ Admit(context.Context) error }); ok {
		if err := v.Admit(ctx); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errSourceClosed
	}
	if len(s.subscribers) >= s.config.maxSubscribers {
		return nil, fault.Limit("subscribers", len(s.subscribers)+1, s.config.maxSubscribers)
	}
	limits := sequence.Limits{Count: s.config.backlog, Bytes: backlogBytes}
	sub := &subscriber[F]{id: id, filter: filter, log: sequence.New[codec.Raw](limits, last)}
	sub.ctx, sub.cancel = context.WithCancelCause(s.ctx)
	s.subscribers[sub] = struct{}{}
	return sub, nil
}

func (s *FilteredSource[F, E]) remove(sub *subscriber[F]) {
	sub.cancel(leasing.ErrUnknownLease)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.subscribers, sub)
}

func (s *FilteredSource[F, E]) register(ctx context.Context, request registerRequest) (registerReply, error) {
	if sub, _, err := s.grantor.Get(request.Lease); err == nil {
		if term, err := s.grantor.Renew(request.Lease, request.Term); err == nil {
			return registerReply{Lease: leasing.Lease{ID: request.Lease, Term: term}, ID: sub.id, Seq: sub.log.Last()}, nil
		}
	}
	filter, err := codec.Decode[F](request.Filter)
	if err != nil {
		return registerReply{}, fmt.Errorf("filter: %w", err)
	}
	if request.Seq >= math.MaxInt64 {
		return registerReply{}, fault.Invalidf("sequence number %d is out of range", request.Seq)
	}
	// A subscriber that returns keeps its ID and its numbering. The number that
	// is skipped shows up as a gap.
	reply := registerReply{ID: request.ID, Seq: request.Seq + 1}
	if request.ID == 0 {
		reply = registerReply{ID: 1 + rand.Uint64N(math.MaxInt64)}
	}
	sub, err := s.add(ctx, filter, reply.ID, reply.Seq)
	if err != nil {
		return registerReply{}, err
	}
	if reply.Lease, err = s.grantor.Grant(sub, request.Term); err != nil {
		s.remove(sub)
	}
	return reply, err
}

func (s *FilteredSource[F, E]) receive(ctx context.Context, request receiveRequest, send func(delivery) error) error {
	sub, _, err := s.grantor.Get(request.Lease)
	if err != nil {
		return err
	}
	if last := sub.log.Last(); request.After > last {
		return fault.Invalidf("the cursor is at event %d, but the last one sent was %d", request.After, last)
	}
	return sub.follow(ctx, request.After, send)
}

func (s *FilteredSource[F, E]) tail(ctx context.Context, filter F, send func(E) error) error {
	sub, err := s.add(ctx, filter, 0, 0)
	if err != nil {
		return err
	}
	defer s.remove(sub)
	return sub.follow(ctx, 0, func(d delivery) error {
		if d.Gap {
			return fmt.Errorf("%w: the reader was too slow", ErrMissed)
		}
		value, err := codec.Decode[E](d.Value)
		if err != nil {
			return err
		}
		return send(value)
	})
}

// follow sends what comes after a number, until ctx or the subscription ends.
func (sub *subscriber[F]) follow(ctx context.Context, after uint64, send func(delivery) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(sub.ctx, func() { cancel(context.Cause(sub.ctx)) })()

	buffer := make([]codec.Raw, sendBatch)
	for {
		batch, err := sub.log.Await(ctx, after, buffer)
		if err != nil {
			return err
		}
		if after += batch.Missed; batch.Missed > 0 {
			if err := send(delivery{Seq: after, Gap: true}); err != nil {
				return err
			}
		}
		for _, value := range batch.Values {
			after++
			if err := send(delivery{Seq: after, Value: value, Gap: value == ""}); err != nil {
				return err
			}
		}
	}
}
