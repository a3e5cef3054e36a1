package repair

import (
	"slices"
	"time"
)

const (
	// Window is how many packets a receiver holds while it waits for an earlier one.
	Window = 8192
	// MaxAsk is the most packets that one NACK asks for.
	MaxAsk = 256
	// StallTimeout is how long a receiver waits for a packet, or for any sign of
	// multicast, before it turns to TCP.
	StallTimeout = time.Second

	// reorderDelay lets a packet that was merely overtaken arrive before it is asked for.
	reorderDelay = 2 * time.Millisecond
	firstRetry   = 20 * time.Millisecond
	lastRetry    = 80 * time.Millisecond
	maxBundle    = 8 << 20
)

// A Bundle is the next whole piece of the stream, or only a count of what is gone.
type Bundle struct {
	// Lost counts the messages before Data that will never arrive.
	Lost uint64
	Data []byte
}

// A Receiver turns one sender's packets, in any order and with any repeats, back into its bundles.
type Receiver struct {
	done    uint64 // the last packet consumed
	known   uint64 // the last packet known to have been sent
	slots   []slot // for done+1 onwards, up to known or the window
	counted uint64 // messages delivered or reported lost
	partial []byte // the open bundle; nil if there is none, or its start was lost

	waitingSince time.Time // for done+1
	heard        uint64    // the last number that multicast told of
	deafSince    time.Time // since when TCP has told of more than that; zero if it has not
}

type slot struct {
	packet *Packet
	askAt  time.Time
	retry  time.Duration
}

// NewReceiver returns a receiver for what follows the sender's present position.
func NewReceiver(position Cutter) *Receiver {
	return &Receiver{done: position.Packets, known: position.Packets, heard: position.Packets, counted: position.Messages}
}

// Done returns the number of the last packet that is no longer needed.
func (r *Receiver) Done() uint64 { return r.done }

// Behind reports whether a packet is known to be missing.
func (r *Receiver) Behind() bool { return r.done < r.known }

// Heard notes a multicast datagram which shows that packets up to last were sent.
func (r *Receiver) Heard(last uint64, now time.Time) {
	r.heard, r.deafSince = max(r.heard, last), time.Time{}
	r.learn(last, now)
}

// Told notes word over TCP that packets up to last were multicast.
func (r *Receiver) Told(last uint64, now time.Time) {
	if last > r.heard && last > r.done && r.deafSince.IsZero() {
		r.deafSince = now
	}
	r.learn(last, now)
}

// Stalled reports whether multicast or its repair has stopped working.
func (r *Receiver) Stalled(now time.Time) bool {
	return r.Behind() && now.Sub(r.waitingSince) >= StallTimeout ||
		!r.deafSince.IsZero() && now.Sub(r.deafSince) >= StallTimeout
}

// TimerPending reports whether Missing or Stalled may change by time alone.
func (r *Receiver) TimerPending() bool { return r.Behind() || !r.deafSince.IsZero() }

// ResetTimeouts restarts the clocks behind Stalled, for a new trial of multicast.
func (r *Receiver) ResetTimeouts(now time.Time) { r.waitingSince, r.deafSince = now, time.Time{} }

func (r *Receiver) learn(last uint64, now time.Time) {
	if !r.Behind() {
		r.waitingSince = now
	}
	r.known = max(r.known, last)
	for uint64(len(r.slots)) < min(r.known-r.done, Window) {
		r.slots = append(r.slots, slot{askAt: now.Add(reorderDelay), retry: firstRetry})
	}
}

// Accept takes a packet, and appends the bundles that it completes. It copies what it keeps.
func (r *Receiver) Accept(bundles []Bundle, p Packet, now time.Time) []Bundle {
	if p.Number <= r.done {
		return bundles
	}
	r.learn(p.Number, now)
	if ahead := p.Number - r.done - 1; ahead > 0 {
		if ahead < Window && r.slots[ahead].packet == nil {
			held := p
			held.Payload = slices.Clone(p.Payload)
			r.slots[ahead].packet = &held
		}
		return bundles
	}
	return r.drain(r.consume(bundles, &p), now)
}

// Skip gives up on the missing packets up to through, which the sender no longer has.
func (r *Receiver) Skip(bundles []Bundle, through uint64, now time.Time) []Bundle {
	for r.done < through && len(r.slots) > 0 {
		bundles = r.consume(bundles, r.slots[0].packet)
	}
	if r.done < through {
		r.done, r.known, r.partial = through, max(r.known, through), nil
	}
	return r.drain(bundles, now)
}

func (r *Receiver) drain(bundles []Bundle, now time.Time) []Bundle {
	for len(r.slots) > 0 && r.slots[0].packet != nil {
		bundles = r.consume(bundles, r.slots[0].packet)
	}
	r.waitingSince = now
	r.learn(r.known, now)
	return bundles
}

// consume moves past the first slot, whose packet is p, or nil if it is gone for good.
func (r *Receiver) consume(bundles []Bundle, p *Packet) []Bundle {
	r.done++
	r.slots[0] = slot{}
	r.slots = r.slots[1:]
	switch {
	case p == nil:
		r.partial = nil
		return bundles
	case p.Opens:
		bundles = r.writeOff(bundles, p.Before)
		r.partial = make([]byte, 0, len(p.Payload))
	case r.partial == nil || len(r.partial) > maxBundle:
		r.partial = nil
		return r.writeOff(bundles, p.Through)
	}
	r.partial = append(r.partial, p.Payload...)
	if p.Closes {
		bundles = append(bundles, Bundle{Data: r.partial})
		r.partial, r.counted = nil, p.Through
	}
	return bundles
}

// writeOff reports as lost the messages up to through that have not been delivered.
func (r *Receiver) writeOff(bundles []Bundle, through uint64) []Bundle {
	if through > r.counted {
		bundles = append(bundles, Bundle{Lost: through - r.counted})
		r.counted = through
	}
	return bundles
}

// Missing returns what to put in a NACK now, oldest first. A packet is asked for
// again only after a pause, which grows.
func (r *Receiver) Missing(now time.Time) []Range {
	var ranges []Range
	asked := 0
	for i := range r.slots {
		s := &r.slots[i]
		if s.packet != nil || now.Before(s.askAt) {
			continue
		}
		number := r.done + 1 + uint64(i)
		if n := len(ranges); n > 0 && ranges[n-1].First+uint64(ranges[n-1].Count) == number {
			ranges[n-1].Count++
		} else if n < MaxRanges {
			ranges = append(ranges, Range{number, 1})
		} else {
			break
		}
		s.askAt, s.retry = now.Add(s.retry), min(2*s.retry, lastRetry)
		if asked++; asked == MaxAsk {
			break
		}
	}
	return ranges
}
