package daemon

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// The jobs that an ACL must grant routers, and other daemons.
const (
	routeJob = "route"
	peerJob  = "bus"
)

func checkInterests(interests []wire.Interest, group string) error {
	if len(interests) > wire.MaxInterests {
		return fault.Limit("patterns in a subscription", len(interests), wire.MaxInterests)
	}
	if len(group) > subject.MaxLength {
		return fault.Limit("group name length", len(group), subject.MaxLength)
	}
	for _, w := range interests {
		if err := subject.CheckPattern(w.Pattern); err != nil {
			return err
		}
		if len(w.Via) > wire.MaxVia {
			return fault.Limit("routers on a path", len(w.Via)/2, wire.MaxVia/2)
		}
	}
	return nil
}

// allowSubject asks the ACL about a subject or pattern. The ACL has no say over inboxes.
func allowSubject(ctx context.Context, action secure.Action, name string) error {
	if subject.IsInbox(name) {
		return nil
	}
	return secure.Allow(ctx, action, name)
}

// allow says why the caller may not hold this subscription.
func allow(ctx context.Context, call *wire.Subscribe) error {
	if call.Router != 0 {
		if err := secure.Allow(ctx, secure.Admin, routeJob); err != nil {
			return err
		}
	} else if len(call.Interests) != 1 {
		return fault.Invalidf("only a router's subscription has other than one pattern")
	}
	for _, w := range call.Interests {
		if err := allowSubject(ctx, secure.Subscribe, w.Pattern); err != nil {
			return err
		}
		if call.Router == 0 && subject.IsInbox(w.Pattern) && !strings.HasPrefix(w.Pattern, wire.InboxOf(wire.SourceOf(call.Key))) {
			return fault.Errorf(fault.ErrDenied, "denied: %s is not an inbox of this client", w.Pattern)
		}
	}
	return nil
}

// allowHeld judges the patterns that have filled a subscription's queue, whatever the caller now asks for.
func allowHeld(ctx context.Context, s *subscription) error {
	if !secure.CallerFrom(ctx).Limited() {
		return nil
	}
	for _, w := range s.interests {
		if err := allowSubject(ctx, secure.Subscribe, w.Pattern); err != nil {
			return err
		}
	}
	return nil
}

// upsert makes the subscription or brings it up to date, and changes its number of streams.
func (d *Daemon) upsert(ctx context.Context, call *wire.Subscribe, streams int) (*subscription, error) {
	if err := checkInterests(call.Interests, call.Group); err != nil {
		return nil, err
	}
	if err := allow(ctx, call); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isDraining() {
		return nil, errClosing
	}
	s := d.subscriptions[call.ID]
	if s == nil {
		if len(d.subscriptions) >= d.config.MaxSubscriptions {
			return nil, fault.Limit("bus subscriptions", len(d.subscriptions)+1, d.config.MaxSubscriptions)
		}
		now := time.Now()
		s = &subscription{
			id: call.ID, member: randomName(), queue: newQueue(), group: call.Group, router: call.Router,
			since: now, left: now, from: d.journal.Last(), born: d.version,
		}
		d.subscriptions[call.ID] = s
	} else if err := allowHeld(ctx, s); err != nil {
		return nil, err
	}
	if call.Resume != nil && call.Group == "" {
		s.since = time.Now().Add(-call.Resume.Age)
	}
	if call.Version >= s.version {
		s.version = call.Version
		d.table.setInterests(s, slices.DeleteFunc(slices.Clone(call.Interests), func(w wire.Interest) bool { return d.isLooping(w.Via) }))
	}
	s.client = remote.PeerFrom(ctx).Addr.String()
	s.streams += streams
	d.noteChange(s)
	return s, nil
}

// noteChange passes a change in a client's subscription on to peers and routers.
func (d *Daemon) noteChange(s *subscription) {
	d.version++
	for _, p := range d.peers {
		if p.unsent != nil {
			p.unsent[s] = true
			p.changes.Notify()
		}
	}
	d.changed.Notify()
}

func (d *Daemon) remove(s *subscription) {
	delete(d.subscriptions, s.id)
	d.table.setInterests(s, nil)
	d.noteChange(s)
}

// awaitPeers waits until the peers in reach know of every change so far.
func (d *Daemon) awaitPeers(ctx context.Context) {
	d.mu.Lock()
	version := d.version
	d.mu.Unlock()
	d.await(ctx, func() bool {
		for _, p := range d.peers {
			if p.unsent != nil && p.informed < version {
				return false
			}
		}
		return true
	})
}

func (d *Daemon) subscribe(ctx context.Context, call wire.Subscribe, send func(wire.Delivery) error) error {
	s, err := d.upsert(ctx, &call, +1)
	if err != nil {
		return err
	}
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		s.streams--
		s.left = time.Now()
		d.noteChange(s)
	}()

	delivery := wire.Delivery{Daemon: d.run, Cursor: s.queue.start()}
	if call.Resume != nil && call.Resume.Cursor.Queue == delivery.Cursor.Queue {
		delivery.Cursor = call.Resume.Cursor
	} else if d.awaitPeers(ctx); call.Resume != nil {
		if err := d.adopt(ctx, s, send); err != nil {
			return err
		}
	}
	for {
		if err := send(delivery); err != nil {
			return err
		}
		d.countDelivery(s, &delivery)
		if err := d.awaitDelivery(ctx, s.queue, &delivery); err != nil {
			return err
		}
	}
}

func (d *Daemon) awaitDelivery(ctx context.Context, q *queue, delivery *wire.Delivery) error {
	for ctx.Err() == nil {
		draining := d.isDraining()
		more := q.read(d.journal, delivery)
		if more == nil {
			return nil
		}
		if draining {
			return errClosing
		}
		_, _ = wake.ReceiveWhile(ctx, d.accepting, more) // What is queued still goes out after Close begins.
	}
	return ctx.Err()
}

func (d *Daemon) update(ctx context.Context, call wire.Subscribe) (struct{}, error) {
	_, err := d.upsert(ctx, &call, 0)
	if err == nil {
		d.awaitPeers(ctx)
	}
	return struct{}{}, err
}

func (d *Daemon) ack(_ context.Context, call wire.Ack) (struct{}, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if s := d.subscriptions[call.ID]; s != nil {
		s.queue.log.Trim(call.Entry)
	}
	return struct{}{}, nil
}

func (d *Daemon) unsubscribe(ctx context.Context, id uuid.UUID) (struct{}, error) {
	d.mu.Lock()
	if s := d.subscriptions[id]; s != nil {
		d.remove(s)
	}
	d.mu.Unlock()
	d.awaitPeers(ctx)
	return struct{}{}, nil
}
