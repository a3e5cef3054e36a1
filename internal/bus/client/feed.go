package client

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// ackEvery is how many queue entries a feed consumes between acknowledgements.
const ackEvery = 1024

var deliveries = codec.For[wire.Delivery]()

// A Feed is one subscription at the link's daemon, which it resumes after a lost connection.
type Feed struct {
	link      *Link
	id        uuid.UUID
	confirmed chan struct{}

	mu      sync.Mutex
	request wire.Subscribe

	// Only Run uses these.
	began  time.Time
	resume *wire.Resume
	acked  uint64
}

// NewFeed returns a feed for request, which it gives an ID. Nothing happens until [Feed.Run].
func NewFeed(link *Link, request wire.Subscribe) *Feed {
	request.ID = uuid.New()
	return &Feed{link: link, id: request.ID, request: request, confirmed: make(chan struct{})}
}

// Confirmed is closed once the LAN's daemons know of the subscription.
func (f *Feed) Confirmed() <-chan struct{} { return f.confirmed }

// Run passes deliveries to handle, in order, until ctx ends or a daemon refuses
// the subscription. While handle blocks, the daemon keeps what follows. A
// delivery's parcels share one frame, but for a router's, which are to be kept apart.
func (f *Feed) Run(ctx context.Context, handle func(wire.Delivery)) error {
	defer f.link.Tell(ctx, wire.MethodUnsubscribe, f.id)
	for {
		// A stream that got anywhere counts as a success, which resets the pause between attempts.
		err := f.link.Do(ctx, func(route remote.Route) error {
			progressed, err := f.stream(ctx, route, handle)
			if progressed && !isFinal(err) {
				return nil
			}
			return err
		})
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
}

func (f *Feed) stream(ctx context.Context, route remote.Route, handle func(wire.Delivery)) (progressed bool, _ error) {
	f.mu.Lock()
	request := f.request
	f.mu.Unlock()
	if f.resume != nil {
		f.resume.Age = time.Since(f.began)
		request.Resume = f.resume
	} else {
		f.began = time.Now()
	}
	var r codec.Reader
	var delivery wire.Delivery
	for loan, err := range remote.Stream[flow.Loan](ctx, route, wire.MethodSubscribe, &request) {
		if err != nil {
			return progressed, err
		}
		if r, delivery = codec.NewReader(loan.Encoded), (wire.Delivery{Return: loan.Return}); request.Router != 0 {
			r, delivery.Return = codec.NewKeepingReader(loan.Encoded), nil
		}
		if deliveries.Read(&r, &delivery); r.End() != nil {
			return progressed, fmt.Errorf("result of %s: %w", wire.MethodSubscribe, r.Err())
		}
		progressed = true
		if f.resume == nil {
			f.resume = new(wire.Resume)
			close(f.confirmed)
		}
		if delivery.Cursor.Queue != f.resume.Cursor.Queue {
			f.acked = 0
		}
		f.resume.Cursor = delivery.Cursor
		if len(delivery.Parcels) > 0 || delivery.Loss != (wire.Loss{}) {
			handle(delivery)
		}
		if entry := delivery.Cursor.Entry; entry >= f.acked+ackEvery {
			f.acked = entry
			// If this fails the stream does too, or the daemon keeps a little more than it must.
			remote.Start[struct{}](ctx, route, wire.MethodAck, wire.Ack{ID: request.ID, Entry: entry}, flow.Sender{})
		}
	}
	return progressed, remote.ErrUnreachable
}

// Update replaces the feed's interests, and returns once the LAN's daemons know.
func (f *Feed) Update(ctx context.Context, interests []wire.Interest) error {
	f.mu.Lock()
	f.request.Version++
	f.request.Interests = interests
	request := f.request
	f.mu.Unlock()
	_, err := Call[struct{}](ctx, f.link, wire.MethodUpdate, &request)
	return err
}
