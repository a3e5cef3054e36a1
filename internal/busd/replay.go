package busd

import (
	"context"
	"slices"

	"github.com/djinn/djinn/internal/buswire"
	"github.com/djinn/djinn/remote"
)

// adopt takes over a subscription whose queue is gone, because its daemon died or
// gave up on it. What that daemon alone had is lost, and nobody can count it. The
// rest is replayed from the daemons that published it, and the subscriber drops
// what it has had. A member of a group gets no replay, which would repeat others' work.
func (d *Daemon) adopt(ctx context.Context, s *subscription, send func(buswire.Delivery) error) error {
	if err := send(buswire.Delivery{Daemon: d.run, Loss: buswire.Loss{Unknown: true}}); err != nil || s.group != "" {
		return err
	}
	deliver := func(parcels []buswire.Parcel) error {
		return send(buswire.Delivery{Daemon: d.run, Parcels: parcels})
	}
	d.mu.Lock()
	var sessions []*session
	for _, p := range d.peers {
		if p.session != nil {
			sessions = append(sessions, p.session)
		}
	}
	d.mu.Unlock()
	for _, session := range sessions {
		call := replayCall{pass: session.pass, Member: s.member}
		for parcels, err := range remote.Stream[[]buswire.Parcel](ctx, session.route, methodReplay, call) {
			if err != nil {
				break // The subscriber has been told that messages may be missing.
			}
			if err := deliver(parcels); err != nil {
				return err
			}
		}
	}
	return d.replay(func(candidate *subscription, _ *kept) bool { return candidate == s }, deliver)
}

// replayToPeer sends a follower the messages published here that its subscriptions are old enough for.
func (d *Daemon) replayToPeer(ctx context.Context, call replayCall, send func([]buswire.Parcel) error) error {
	f, err := d.follower(ctx, call.pass)
	if err != nil {
		return err
	}
	return d.replay(func(s *subscription, k *kept) bool {
		return k.own && s.follower == f && (call.Member == 0 || s.member == call.Member)
	}, send)
}

// replay sends, in order, the journal's messages that match a chosen subscription and came after it.
func (d *Daemon) replay(chosen func(*subscription, *kept) bool, send func([]buswire.Parcel) error) error {
	var parcels []buswire.Parcel
	var buffer [64]*kept
	size := 0
	for after, last := uint64(0), d.journal.Last(); after < last; {
		batch := d.journal.Read(after, buffer[:])
		after = batch.Last
		for _, k := range batch.Values {
			if mask := d.wanted(k, chosen); mask != 0 {
				parcels = append(parcels, k.Select(mask))
				size += len(parcels[len(parcels)-1].Records) + parcelOverhead
			}
			if size >= deliverySize {
				if err := send(parcels); err != nil {
					return err
				}
				parcels, size = parcels[:0], 0
			}
		}
	}
	if len(parcels) == 0 {
		return nil
	}
	return send(parcels)
}

func (d *Daemon) wanted(k *kept, chosen func(*subscription, *kept) bool) (mask uint64) {
	wants := func(s *subscription) bool { return chosen(s, k) && !k.at.Before(s.since) && !s.hasPassed(&k.Parcel) }
	d.mu.Lock()
	defer d.mu.Unlock()
	for place, record := range k.Messages() {
		audience := d.table.match(record.Subject)
		if slices.ContainsFunc(audience.plain, wants) ||
			slices.ContainsFunc(audience.groups, func(members []*subscription) bool { return slices.ContainsFunc(members, wants) }) {
			mask |= 1 << place
		}
	}
	return mask
}
