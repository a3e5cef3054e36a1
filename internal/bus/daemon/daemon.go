// Package daemon is the bus daemon. It takes messages from its clients, keeps them
// for a while, and passes them to subscribers here and at the group's other daemons.
//
// Every message that it accepts goes in one journal. A subscription's queue only
// points into that, so a slow subscriber costs no copies and holds nobody up.
//
// Publishers do not wait for each other. They share the daemon's lock, which is held
// alone only to change or list subscriptions and peers. Each source belongs to a
// lane, whose lock keeps that source's messages in order.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// Config tunes a Daemon. Zero values give the defaults.
type Config struct {
	// Interfaces selects where to multicast, as in network.Select.
	Interfaces  []string
	NoMulticast bool
	// Rate is the most bytes per second to multicast.
	Rate int
	// KeepBytes bounds the journal, and separately the packets kept for repair.
	KeepBytes        int
	MaxSubscriptions int
	Logger           *slog.Logger
}

const (
	defaultRate          = 32 << 20
	defaultKeepBytes     = 64 << 20
	defaultSubscriptions = 16384
	// minKeepBytes leaves room for the largest message.
	minKeepBytes = 2 << 20

	// peerWait bounds every wait for other daemons, so that a stuck one holds up nobody.
	peerWait = 2 * time.Second
)

// Check says why the config cannot be used.
func (c Config) Check() error {
	switch {
	case c.Rate < 0 || c.MaxSubscriptions < 0:
		return fault.Invalidf("the bus's rate and its limit on subscriptions cannot be negative")
	case c.KeepBytes != 0 && c.KeepBytes < minKeepBytes:
		return fault.Invalidf("the bus must keep at least %d bytes, not %d", minKeepBytes, c.KeepBytes)
	}
	return nil
}

var errClosing = errors.New("the bus daemon is stopping")

// A Daemon is one server's part of the bus.
type Daemon struct {
	run         uint64 // names this run of the daemon, to clients and to peers
	config      Config
	journal     *journal
	transmitter *transmitter
	multicast   *multicast
	delivered   atomic.Uint64
	lost        atomic.Uint64
	nacks       atomic.Uint64
	lanes       [laneCount]lane
	subjects    subjectCounts
	held        heldMessages

	ctx       context.Context
	stop      context.CancelFunc
	accepting context.Context // ends when Close begins, with the cause errClosing
	drain     context.CancelCauseFunc
	closing   sync.Once
	running   sync.WaitGroup

	mu            sync.RWMutex
	changed       wake.Broadcast // when subscriptions or peers change
	table         table
	subscriptions map[uuid.UUID]*subscription // of its own clients
	version       uint64                      // rises with each change to those
	followers     map[uint64]*follower        // by their run
	peers         map[uuid.UUID]*peer         // by their item's ID
}

// New returns a daemon that knows no peers yet. It takes the network and the keys from ctx.
func New(ctx context.Context, config Config) (*Daemon, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.Rate = cmp.Or(config.Rate, defaultRate)
	config.KeepBytes = cmp.Or(config.KeepBytes, defaultKeepBytes)
	config.MaxSubscriptions = cmp.Or(config.MaxSubscriptions, defaultSubscriptions)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	d := &Daemon{
		run: randomName(), config: config, journal: newJournal(config.KeepBytes),
		subscriptions: map[uuid.UUID]*subscription{}, followers: map[uint64]*follower{}, peers: map[uuid.UUID]*peer{},
	}
	d.held.transactions, d.subjects.counted = map[uuid.UUID]*transaction{}, map[string]*bus.SubjectStats{}
	for i := range d.lanes {
		d.lanes[i].index, d.lanes[i].sources.Max = i, wire.MaxSources/laneCount
	}
	d.ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	d.accepting, d.drain = context.WithCancelCause(d.ctx)
	var err error
	if d.multicast, err = newMulticast(d.ctx, config, d.heard); err != nil {
		d.stop()
		return nil, err
	}
	d.transmitter = newTransmitter(d.run, config, d.multicast)
	d.running.Go(func() { d.multicast.run(d.ctx) })
	d.running.Go(func() { d.transmitter.pace(d.ctx) })
	d.running.Go(func() { wake.Every(d.ctx, time.Second, d.sweep) })
	return d, nil
}

// randomName returns a number that is never 0, and that every msgpack library can hold.
func randomName() uint64 { return rand.Uint64()>>1 | 1 }

// Methods returns the service to offer under the daemon's item.
func (d *Daemon) Methods() remote.Methods {
	return remote.Methods{
		wire.MethodPublish:     remote.Func(d.publish).Inline(),
		wire.MethodHold:        remote.Func(d.hold).Inline(),
		wire.MethodAbort:       remote.Func(d.abort).Inline(),
		wire.MethodSubscribe:   remote.StreamFunc(d.subscribe),
		wire.MethodUpdate:      remote.Func(d.update),
		wire.MethodAck:         remote.Func(d.ack).Inline(),
		wire.MethodUnsubscribe: remote.Func(d.unsubscribe),
		wire.MethodInterests:   remote.StreamFunc(d.streamInterests),
		wire.MethodStats:       remote.Func(d.stats).Doc("counters, subjects, subscriptions and peers"),

		methodJoin:     remote.Func(d.join),
		methodInterest: remote.Func(d.interest),
		methodFollow:   remote.StreamFunc(d.follow),
		methodReplay:   remote.StreamFunc(d.replayToPeer),
		methodProbe:    remote.Func(d.probe),
		methodLeave:    remote.Func(d.leave),
	}
}

// Close stops taking messages, and gives subscribers and peers two seconds to
// fetch those that are left. Call it before closing the server that offers Methods.
func (d *Daemon) Close() error {
	d.closing.Do(func() {
		d.mu.Lock()
		d.drain(errClosing)
		d.mu.Unlock()
		d.await(d.ctx, d.isDrained)
		d.stop()
		d.running.Wait()
	})
	return nil
}

func (d *Daemon) isDraining() bool { return d.accepting.Err() != nil }

func (d *Daemon) isDrained() bool {
	for _, s := range d.subscriptions {
		if s.streams > 0 {
			return false
		}
	}
	for _, f := range d.followers {
		if f.isPresent() {
			return false
		}
	}
	return true
}

// await waits until ready holds under the lock, for peerWait at most.
func (d *Daemon) await(ctx context.Context, ready func() bool) {
	ctx, cancel := context.WithTimeout(ctx, peerWait)
	defer cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	for !ready() && d.changed.Wait(ctx, &d.mu) == nil {
	}
}

// sweep forgets whatever has been unused for longer than the window.
func (d *Daemon) sweep() {
	horizon := time.Now().Add(-wire.Window)
	trimWhile(d.journal.Log, func(k *keptParcel) bool { return k.at.Before(horizon) })
	trimWhile(d.transmitter.log, func(p *sentPacket) bool { return p.at.Before(horizon) })
	d.journal.lastDropped() // frees the stamps of what is gone
	d.held.releaseOrphans()
	d.subjects.forget(horizon)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.subscriptions {
		if s.streams == 0 && s.left.Before(horizon) {
			d.remove(s)
		}
	}
	for _, f := range d.followers {
		if f.streams == 0 && f.left.Before(horizon) {
			d.removeFollower(f)
		}
	}
}
