package daemon

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

// maxRefusals bounds the refusals in one answer that no request is waiting for.
const maxRefusals = 1

// A run is neighbouring messages of a parcel that have one subject.
type run struct {
	subject string
	mask    uint64
	size    int
	request string // the reply subject, in a run of one message whose sender waits
}

// appendRuns checks a parcel and splits it into runs.
func appendRuns(runs []run, p *wire.Parcel) ([]run, error) {
	err := p.Check(func(place int, record wire.Record) {
		var request string
		if wire.IsRequest(record.Reply) {
			request = record.Reply
		}
		if n := len(runs); n == 0 || runs[n-1].subject != record.Subject || runs[n-1].request != request {
			runs = append(runs, run{subject: record.Subject, request: request})
		}
		last := &runs[len(runs)-1]
		last.mask |= 1 << place
		last.size += len(record.Body)
	})
	return runs, err
}

// A publication is the handling of one call to publish.
type publication struct {
	ctx      context.Context
	now      time.Time
	answer   wire.Published
	refusals int
	outgoing []wire.Parcel // for the transmitter
}

func (p *publication) refuse(request string, err error) {
	if request == "" {
		if p.refusals++; p.refusals > maxRefusals {
			return
		}
	}
	p.answer.Refusals = append(p.answer.Refusals, wire.Refusal{Request: request, Codes: fault.Codes(err), Text: err.Error()})
}

func (d *Daemon) publish(ctx context.Context, call wire.Publish) (wire.Published, error) {
	source := wire.SourceOf(call.Key)
	pub := publication{ctx: ctx, now: time.Now()}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isDraining() {
		return pub.answer, errClosing
	}
	if call.Commit != nil {
		var err error
		if call.Parcels, err = d.commit(source, call.Commit, pub.now); err != nil {
			return pub.answer, err
		}
	}
	for i := range call.Parcels {
		p := &call.Parcels[i]
		var err error
		switch {
		case len(p.Via) > 0:
			err = secure.Allow(ctx, secure.Admin, routeJob)
		case p.Source != source || p.Notice != nil:
			err = fault.Invalidf("only a router may pass on another source's parcels")
		}
		if err == nil && !d.isLooping(p.Via) {
			err = d.accept(p, pub.now, &pub)
		}
		if err != nil {
			pub.refuse("", err)
		}
	}
	if len(pub.outgoing) > 0 {
		pub.answer.Pause = d.transmitter.transmit(pub.outgoing, pub.now)
	}
	return pub.answer, nil
}

// isLooping reports whether a path has already passed through this LAN.
func (d *Daemon) isLooping(via []uint64) bool {
	return slices.ContainsFunc(via, func(hop uint64) bool { return hop == d.run || d.followers[hop] != nil })
}

// accept journals the messages of p that are new, and queues them for their
// subscribers. A parcel from a peer has no publication, and goes no further.
func (d *Daemon) accept(p *wire.Parcel, now time.Time, pub *publication) error {
	var buffer [4]run
	runs, err := appendRuns(buffer[:0], p)
	if err != nil {
		return err
	}
	if p.Notice != nil {
		d.acceptNotice(p, now, pub)
		return nil
	}
	fresh, late := d.sources.Of(p.Source, now).add(p.First, p.Mask)
	p.Late |= late
	if pub != nil {
		p.Picks = nil
	}
	var private uint64
	for _, r := range runs {
		if r.mask &= fresh; r.mask == 0 {
			continue
		}
		audience := d.table.match(r.subject)
		if pub != nil {
			if err := pub.check(p, r, &audience); err != nil {
				pub.refuse(r.request, err)
				fresh &^= r.mask
				continue
			}
		}
		if subject.IsInbox(r.subject) {
			private |= r.mask
		} else {
			d.countSubject(r, now)
		}
		d.address(p, r, &audience, pub != nil)
	}
	if fresh == 0 {
		return nil
	}
	k := &keptParcel{Parcel: p.Select(fresh), at: now, own: pub != nil}
	shared := d.enqueue(d.journal.add(k), private)
	if pub == nil {
		d.counts.Received += uint64(k.Count())
		return nil
	}
	d.counts.Published += uint64(k.Count())
	if shared != 0 {
		d.counts.Transmitted += uint64(bits.OnesCount64(shared))
		pub.outgoing = append(pub.outgoing, k.Select(shared))
	}
	return nil
}

// check says why a run may not be published. Anyone may answer to an inbox that they know of.
func (pub *publication) check(p *wire.Parcel, r run, audience *audience) error {
	if err := allowSubject(pub.ctx, secure.Publish, r.subject); err != nil {
		return err
	}
	if r.request != "" && len(p.Via) == 0 && !audience.awaits(r.subject) {
		return fault.Errorf(wire.ErrNoListeners, "nobody listens on %s", r.subject)
	}
	return nil
}

// address marks a run's messages on the subscriptions that are to get them. Only
// the publisher's daemon picks members of groups, and marks other daemons' subscriptions.
func (d *Daemon) address(p *wire.Parcel, r run, audience *audience, own bool) {
	for _, s := range audience.plain {
		if (own || s.follower == nil) && !s.hasPassed(p) {
			d.mark(s, r.mask)
		}
	}
	for _, members := range audience.groups {
		if own {
			d.share(p, r, members)
			continue
		}
		for _, s := range members {
			if i := pickOf(p, s.member); i >= 0 && p.Picks[i].Mask&r.mask != 0 && s.follower == nil {
				d.mark(s, p.Picks[i].Mask&r.mask)
			}
		}
	}
}

func (d *Daemon) share(p *wire.Parcel, r run, members []*subscription) {
	for left := r.mask; left != 0; left &= left - 1 {
		bit := left & -left
		s := pick(members, r.subject, p.Source, p.First+uint64(bits.TrailingZeros64(left)))
		d.mark(s, bit)
		if s.follower == nil {
			continue
		}
		if i := pickOf(p, s.member); i >= 0 {
			p.Picks[i].Mask |= bit
		} else {
			p.Picks = append(p.Picks, wire.Pick{Member: s.member, Mask: bit})
		}
	}
}

// pickOf returns the index of a member's pick in the parcel, or -1.
func pickOf(p *wire.Parcel, member uint64) int {
	return slices.IndexFunc(p.Picks, func(pick wire.Pick) bool { return pick.Member == member })
}

func (d *Daemon) mark(s *subscription, mask uint64) {
	if s.mask == 0 {
		d.touched = append(d.touched, s)
	}
	s.mask |= mask
}

// enqueue acts on the marks, for the parcel with this number in the journal. Private
// messages go straight to the follower that wants them. It returns the others that
// any follower wants.
func (d *Daemon) enqueue(number, private uint64) (shared uint64) {
	limit := d.queueLimit()
	for _, s := range d.touched {
		if s.follower == nil {
			s.queue.push(number, s.mask, limit)
		} else {
			shared |= s.mask &^ private
			if mask := s.mask & private; mask != 0 {
				s.follower.replies.push(number, mask, maxEntries)
			}
		}
		s.mask = 0
	}
	clear(d.touched)
	d.touched = d.touched[:0]
	return shared
}

func (d *Daemon) queueLimit() int {
	return max(d.config.KeepBytes/bytesPerEntry/max(len(d.subscriptions), 1), 1)
}

// acceptNotice tells the subscribers behind a router of what it lost.
func (d *Daemon) acceptNotice(p *wire.Parcel, now time.Time, pub *publication) {
	number := d.journal.add(&keptParcel{Parcel: *p, at: now})
	for _, s := range d.subscriptions {
		if s.overlaps(p.Notice.Patterns) && !s.hasPassed(p) {
			s.queue.push(number, 0, d.queueLimit())
		}
	}
	if pub != nil && len(d.followers) > 0 {
		pub.outgoing = append(pub.outgoing, *p)
	}
}

// receive accepts parcels from a peer.
func (d *Daemon) receive(parcels []wire.Parcel) {
	if len(parcels) == 0 {
		return
	}
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range parcels {
		if err := d.accept(&parcels[i], now, nil); err != nil {
			d.tellLoss(wire.Loss{Count: uint64(parcels[i].Count())})
		}
	}
}

// lose reports messages that never came from a peer.
func (d *Daemon) lose(loss wire.Loss) {
	if loss == (wire.Loss{}) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tellLoss(loss)
}

// tellLoss tells every subscriber, since the subjects went with the messages.
func (d *Daemon) tellLoss(loss wire.Loss) {
	for _, s := range d.subscriptions {
		s.queue.pushLoss(loss, d.queueLimit())
	}
}
