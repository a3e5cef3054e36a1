package daemon

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

const (
	// maxRefusals bounds the refusals in one answer that no request is waiting for.
	maxRefusals = 1
	// checkedAtOnce bounds the parcels of one call whose runs are in memory together.
	checkedAtOnce = 64
	// A publisher may have this share of what the daemon keeps in flight, so that a
	// window which arrives before a pause takes hold pushes out nothing unsent.
	windowShare = 16
)

// A run is neighbouring messages of a parcel that have one subject.
type run struct {
	subject string
	mask    uint64
	size    int
	request string // the reply subject, in a run of one message whose sender waits
}

// A checkedParcel is a parcel split into runs, or with the reason that it is malformed.
type checkedParcel struct {
	*wire.Parcel
	runs []run
	err  error
}

// checkParcels reads every message, and needs no lock.
func checkParcels(parcels []wire.Parcel) []checkedParcel {
	checked := make([]checkedParcel, len(parcels))
	for i := range parcels {
		c := &checked[i]
		c.Parcel = &parcels[i]
		c.runs, c.err = splitIntoRuns(c.Parcel)
	}
	return checked
}

func splitIntoRuns(p *wire.Parcel) ([]run, error) {
	var runs []run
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
	pub := publication{ctx: ctx, now: time.Now(), answer: wire.Published{Window: d.config.KeepBytes / windowShare}}
	for parcels := range slices.Chunk(call.Parcels, checkedAtOnce) {
		if err := d.publishParcels(&pub, source, checkParcels(parcels), nil); err != nil {
			return pub.answer, err
		}
	}
	if call.Commit != nil {
		err := d.publishParcels(&pub, source, nil, call.Commit)
		return pub.answer, err
	}
	return pub.answer, nil
}

// publishParcels publishes the parcels, or else what the commit names.
func (d *Daemon) publishParcels(pub *publication, source uuid.UUID, parcels []checkedParcel, commit *wire.Commit) error {
	lanes := lanesOf(parcels) | 1<<laneIndex(source)
	d.enter(lanes)
	defer d.exit(lanes)
	if d.isDraining() {
		return errClosing
	}
	if commit != nil {
		held, err := d.commit(source, commit, pub.now)
		if err != nil {
			return err
		}
		parcels = checkParcels(held)
	}
	for _, p := range parcels {
		var err error
		switch {
		case len(p.Via) > 0:
			err = secure.Allow(pub.ctx, secure.Admin, routeJob)
		case p.Source != source || p.Notice != nil:
			err = fault.Invalidf("only a router may pass on another source's parcels")
		}
		if err == nil && !d.isLooping(p.Via) {
			err = d.accept(p, pub.now, pub)
		}
		if err != nil {
			pub.refuse("", err)
		}
	}
	if len(pub.outgoing) > 0 {
		pub.answer.Pause = d.transmitter.transmit(pub.outgoing, pub.now)
		pub.outgoing = nil
	}
	return nil
}

// isLooping reports whether a path has already passed through this LAN.
func (d *Daemon) isLooping(via []uint64) bool {
	return slices.ContainsFunc(via, func(hop uint64) bool { return hop == d.run || d.followers[hop] != nil })
}

// accept journals the messages of p that are new, and queues them for their
// subscribers. A parcel from a peer has no publication, and goes no further.
// The caller has entered the source's lane.
func (d *Daemon) accept(checked checkedParcel, now time.Time, pub *publication) error {
	if checked.err != nil {
		return checked.err
	}
	p, l := checked.Parcel, &d.lanes[laneIndex(checked.Source)]
	if p.Notice != nil {
		d.acceptNotice(p, now, pub)
		return nil
	}
	fresh, late := l.sources.Of(p.Source, now).add(p.First, p.Mask)
	p.Late |= late
	if pub != nil {
		p.Picks = nil
	}
	var private uint64
	for _, r := range checked.runs {
		if r.mask &= fresh; r.mask == 0 {
			if pub != nil { // The answer that refused it the first time may have been lost.
				if err := allowSubject(pub.ctx, secure.Publish, r.subject); err != nil {
					pub.refuse(r.request, err)
				}
			}
			continue
		}
		audience := d.table.match(r.subject, &l.found)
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
			d.subjects.add(r, now)
		}
		l.address(p, r, &audience, pub != nil)
	}
	if fresh == 0 {
		return nil
	}
	k := &keptParcel{Parcel: p.Select(fresh), at: now, own: pub != nil}
	shared := l.enqueue(d.journal.add(k), private, d.queueLimit(), d.repliesLimit())
	if pub == nil {
		l.received += uint64(k.Count())
		return nil
	}
	l.published += uint64(k.Count())
	if shared != 0 {
		l.transmitted += uint64(bits.OnesCount64(shared))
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
func (l *lane) address(p *wire.Parcel, r run, audience *audience, own bool) {
	for _, s := range audience.plain {
		if (own || s.follower == nil) && !s.hasPassed(p) {
			l.mark(s, r.mask)
		}
	}
	for _, members := range audience.groups {
		if own {
			l.share(p, r, members)
			continue
		}
		for _, s := range members {
			if i := pickOf(p, s.member); i >= 0 && p.Picks[i].Mask&r.mask != 0 && s.follower == nil {
				l.mark(s, p.Picks[i].Mask&r.mask)
			}
		}
	}
}

func (l *lane) share(p *wire.Parcel, r run, members []*subscription) {
	for left := r.mask; left != 0; left &= left - 1 {
		bit := left & -left
		s := pick(members, r.subject, p.Source, p.First+uint64(bits.TrailingZeros64(left)))
		l.mark(s, bit)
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

// enqueue acts on the marks, for the parcel with this number in the journal. Private
// messages go straight to the follower that wants them. It returns the others that
// any follower wants.
func (l *lane) enqueue(number, private uint64, limit, repliesLimit int) (shared uint64) {
	for _, s := range l.touched {
		marked := s.marks[l.index]
		s.marks[l.index] = 0
		if s.follower == nil {
			s.queue.push(number, marked, limit)
		} else {
			shared |= marked &^ private
			if mask := marked & private; mask != 0 {
				s.follower.replies.push(number, mask, repliesLimit)
			}
		}
	}
	clear(l.touched)
	l.touched = l.touched[:0]
	return shared
}

func (d *Daemon) queueLimit() int {
	return max(d.config.KeepBytes/bytesPerEntry/max(len(d.subscriptions), 1), 1)
}

// repliesLimit bounds the queue of a follower, which acknowledges nothing. More
// entries than the journal can have parcels would point to what is gone.
func (d *Daemon) repliesLimit() int { return d.config.KeepBytes / parcelOverhead }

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
	now, checked := time.Now(), checkParcels(parcels)
	lanes := lanesOf(checked)
	d.enter(lanes)
	defer d.exit(lanes)
	for _, p := range checked {
		if err := d.accept(p, now, nil); err != nil {
			d.tellLoss(wire.Loss{Count: uint64(p.Count())})
		}
	}
}

// lose reports messages that never came from a peer.
func (d *Daemon) lose(loss wire.Loss) {
	if loss == (wire.Loss{}) {
		return
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	d.tellLoss(loss)
}

// tellLoss tells every subscriber, since the subjects went with the messages.
func (d *Daemon) tellLoss(loss wire.Loss) {
	for _, s := range d.subscriptions {
		s.queue.pushLoss(loss, d.queueLimit())
	}
}
