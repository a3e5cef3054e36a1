// Package ring elects a leader among the devices that join a ring by name.
//
// The members find each other in lookup, and each sends to the next over a
// reliable channel. Whenever one joins, leaves or loses its lease, the ring
// re-forms under a new epoch and elects again.
//
// A partition gives each side a leader of its own. Where two leaders at once
// would do harm, use a lock from the store instead.
package ring

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/channel/internal/listing"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// Config describes a member. The zero value gives the defaults.
type Config struct {
	// ID is positive and unique in the ring. Zero draws one at random. A member
	// that joins with an ID in use takes over, and the other ends with
	// [channel.ErrReplaced].
	ID int64
	// Algorithm is Flooding only in a ring whose members all ask for it.
	Algorithm Algorithm
	// Lease is how long a dead member holds up the ring. Zero means lookup's default.
	Lease time.Duration
	// Device names the member in listings. The default is its ID and the ring's name.
	Device string
	// Trace, if set, is called with every Status in turn. The member waits for it.
	Trace func(Status)
}

// Status is where a member stands in the current election.
type Status struct {
	// Epoch rises with each election. It is no fencing token: the sides of a
	// partition count separately.
	Epoch int64
	Role  Role
	// Leader is the leader's ID, or zero until that is known here.
	Leader int64
	// Successor is the ID that this member sends to.
	Successor int64
	// Phase is the last phase in which this member was a candidate, and Value
	// the ID that it has adopted. Flooding has one phase.
	Phase int
	Value int64
	// Messages counts what this member has sent in this epoch, apart from the winner's ID.
	Messages int
}

// A Member is one device's place in a ring. It is safe for concurrent use.
type Member struct {
	client  *lookup.Client
	ring    string
	config  Config
	members *lookup.Cache
	inlet   *channel.Receiver

	// The cause of ctx is why the member stopped.
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	closed  chan struct{}

	mu      sync.Mutex
	status  Status
	changed wake.Broadcast // With each new status.
}

// Join takes part in the ring called name until Close. It waits until a
// registrar is in reach, but not for a leader; ctx bounds only that.
func Join(ctx context.Context, client *lookup.Client, name string, config Config) (*Member, error) {
	if err := config.Algorithm.check(); err != nil {
		return nil, err
	}
	if name == "" || config.ID < 0 {
		return nil, fault.Invalidf("a ring needs a name and a positive ID, not %q and %d", name, config.ID)
	}
	// JavaScript, which reads the listings, holds 53 bits.
	config.ID = cmp.Or(config.ID, 1+rand.Int64N(1<<53-1))
	config.Device = cmp.Or(config.Device, fmt.Sprintf("%s-%d", name, config.ID))
	m := &Member{client: client, ring: name, config: config, status: Status{Role: Candidate}, closed: make(chan struct{})}
	var err error
	if m.members, err = client.NewCache(listing.Receivers("Ring", name), lookup.SyncAlone()); err != nil {
		return nil, err
	}
	p := &participant{formation: formation{self: config.ID}, algorithm: config.Algorithm}
	if err := m.enter(ctx, p); err != nil {
		m.members.Close()
		return nil, fmt.Errorf("join ring %q: %w", name, err)
	}
	p.item = m.inlet.ID()
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	go func() {
		defer close(m.closed)
		m.stop(m.run(p))
		m.publish(Status{Epoch: p.epoch, Role: Follower})
		m.inlet.Close()
		m.running.Wait()
		m.members.Close()
	}()
	return m, nil
}

func (m *Member) enter(ctx context.Context, p *participant) (err error) {
	if err := m.members.Synced(ctx); err != nil {
		return err
	}
	m.inlet, err = channel.Listen(ctx, m.client, m.channelTo(m.config.ID), channel.Reliable,
		channel.Device(m.config.Device), channel.Lease(m.config.Lease), channel.Attributes(tuple.Of(p.listing(m.ring))...))
	return err
}

func (m *Member) channelTo(id int64) string { return fmt.Sprintf("ring/%s/%d", m.ring, id) }

// ID returns this member's ID.
func (m *Member) ID() int64 { return m.config.ID }

// Status returns where the member stands now. One that has stopped is a
// follower with no leader.
func (m *Member) Status() Status {
	status, _ := m.current()
	return status
}

func (m *Member) current() (Status, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status, m.changed.Next()
}

func (m *Member) publish(status Status) {
	if status == m.Status() {
		return
	}
	if m.config.Trace != nil && m.ctx.Err() == nil {
		m.config.Trace(status)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status = status
	m.changed.Notify()
}

// Watch yields the status, and then the latest one whenever its epoch or leader
// has changed. It ends with an error when ctx ends or the member stops.
func (m *Member) Watch(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		for last := (Status{Epoch: -1}); ; {
			status, changed := m.current()
			if err := cmp.Or(context.Cause(m.ctx), ctx.Err()); err != nil {
				yield(Status{}, err)
				return
			}
			if (status.Epoch != last.Epoch || status.Leader != last.Leader) && !yield(status, nil) {
				return
			}
			last = status
			_, _ = wake.ReceiveWhile(ctx, m.ctx, changed) // The next round reports either end.
		}
	}
}

// Close leaves the ring, which re-forms at once.
func (m *Member) Close() error {
	m.stop(channel.ErrClosed)
	<-m.closed
	return nil
}
