package daemon

import (
	"context"
	"slices"

	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// adopt takes over a subscription whose queue is gone, because its daemon died or
// gave up on it. What that daemon alone had is lost, and nobody can count it. The
// rest is replayed from the daemons that published it, and the subscriber drops
// what it has had. A member of a group gets no replay, which would repeat others' work.
func (d *Daemon) adopt(ctx context.Context, s *subscription, send func(wire.Delivery) error) error {
	if err := send(wire.Delivery{Daemon: d.run, Loss: wire.Loss{Unknown: true}}); err != nil || s.group != "" {
		return err
	}
	deliver := func(part replayed) error { return send(wire.Delivery{Daemon: d.run, Parcels: part.Parcels}) }
	d.mu.Lock()
	var sessions []*session
	for _, p := range d.peers {
		if p.session != nil {
			sessions = append(sessions, p.session)
		}
	}
	d.mu.Unlock()
	for _, session := range sessions {
		call := replayCall{followerID: session.followerID, Member: s.member}
		for part, err := range remote.Stream[replayed](ctx, session.route, methodReplay, call) {
			if err != nil {
				break // The subscriber has been told that messages may be missing.
			}
			if err := deliver(part); err != nil {
				return err
			}
		}
	}
	r := replay{daemon: d, send: deliver, chosen: func(candidate *subscription, _ *keptParcel) bool { return candidate == s }}
	return r.run()
}

// replayToPeer sends a follower the messages published here that its subscriptions are old enough for.
func (d *Daemon) replayToPeer(ctx context.Context, call replayCall, send func(replayed) error) error {
	f, err := d.follower(ctx, call.followerID)
	if err != nil {
		return err
	}
	r := replay{daemon: d, follower: f, send: send, chosen: func(s *subscription, k *keptParcel) bool {
		return k.own && s.follower == f && (call.Member == 0 || s.member == call.Member)
	}}
	return r.run()
}

// A replay sends, in order, the journal's messages that match a chosen subscription and came after it.
type replay struct {
	daemon   *Daemon
	follower *follower // is told of shortfalls, unless nil
	chosen   func(*subscription, *keptParcel) bool
	send     func(replayed) error

	parcels []wire.Parcel
	size    int
	found   []*subscription      // scratch
	losses  map[uint64]wire.Loss // by member, since the last flush
}

func (r *replay) run() error {
	var buffer [64]*keptParcel
	r.losses = map[uint64]wire.Loss{}
	for after, last := uint64(0), r.daemon.journal.Last(); after < last; {
		batch := r.daemon.journal.Read(after, buffer[:])
		if batch.Missed > 0 && r.follower != nil {
			if err := r.flush(); err != nil {
				return err
			}
			r.noteDropped()
		}
		for i, k := range batch.Values {
			if mask := r.wanted(k, after+batch.Missed+uint64(i)+1); mask != 0 {
				r.parcels = append(r.parcels, k.Select(mask))
				r.size += len(r.parcels[len(r.parcels)-1].Records) + parcelOverhead
			}
			if r.size >= deliverySize {
				if err := r.flush(); err != nil {
					return err
				}
			}
		}
		after = batch.Last
	}
	return r.flush()
}

func (r *replay) flush() error {
	part := replayed{Parcels: r.parcels}
	for member, loss := range r.losses {
		part.Shortfalls = append(part.Shortfalls, shortfall{member, loss})
	}
	if len(part.Parcels)+len(part.Shortfalls) == 0 {
		return nil
	}
	r.parcels, r.size = r.parcels[:0], 0
	clear(r.losses)
	return r.send(part)
}

// noteDropped warns every subscription that is older than a dropped message, whose subject went with it.
func (r *replay) noteDropped() {
	r.daemon.mu.RLock()
	defer r.daemon.mu.RUnlock()
	dropped := r.daemon.journal.lastDropped()
	for _, s := range r.follower.subscriptions {
		if !dropped.Before(s.since) {
			r.losses[s.member] = wire.Loss{Unknown: true}
		}
	}
}

// wanted returns the messages to send of the parcel with this number. Those for a group
// of which no member was known are counted as lost: a member that has left may have had them.
func (r *replay) wanted(k *keptParcel, number uint64) (mask uint64) {
	selects := func(s *subscription) bool { return r.chosen(s, k) && !k.at.Before(s.since) && !s.hasPassed(&k.Parcel) }
	wasKnown := func(s *subscription) bool { return s.from < number }
	r.daemon.mu.RLock()
	defer r.daemon.mu.RUnlock()
	for place, record := range k.Messages() {
		audience := r.daemon.table.match(record.Subject, &r.found)
		if slices.ContainsFunc(audience.plain, selects) {
			mask |= 1 << place
		}
		for _, members := range audience.groups {
			i := slices.IndexFunc(members, selects)
			if i < 0 {
				continue
			}
			mask |= 1 << place // The parcel may hold a pick that has yet to arrive.
			if !slices.ContainsFunc(members, wasKnown) {
				loss := r.losses[members[i].member]
				loss.Count++
				r.losses[members[i].member] = loss
			}
		}
	}
	return mask
}

// tellShortfalls reports a peer's shortfalls to the subscriptions that were made
// at this version or later. The peer knew of the others, and its stream covers them.
func (d *Daemon) tellShortfalls(shortfalls []shortfall, version uint64) {
	if len(shortfalls) == 0 {
		return
	}
	losses := map[uint64]wire.Loss{}
	for _, s := range shortfalls {
		losses[s.Member] = s.Loss
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.subscriptions {
		if loss, ok := losses[s.member]; ok && s.born >= version {
			s.queue.pushLoss(loss, d.queueLimit())
		}
	}
}
