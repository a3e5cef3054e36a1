package repair

import "time"

const (
	// burst is how far ahead of its rate a sender may run, which spares it short sleeps.
	burst = 2 * time.Millisecond
	// review is how often the rate is reconsidered.
	review = 100 * time.Millisecond
	// A review needs this many packets to tell congestion from chance.
	reviewSample = 32
	slowest      = 64 << 10
)

// A Pacer spaces a sender's packets. It halves its rate while a receiver misses
// more than a third of them, and otherwise climbs back to the full rate. Lighter
// loss is taken for noise, which slowing down would not cure.
type Pacer struct {
	full, rate float64   // bytes per second
	freeAt     time.Time // when everything sent so far is paid for
	reviewedAt time.Time
	sent       int            // packets since the review
	missed     map[uint64]int // by receiver, since the review
}

// NewPacer returns a pacer whose full rate is in bytes per second.
func NewPacer(rate int) *Pacer {
	return &Pacer{full: float64(rate), rate: float64(rate), missed: map[uint64]int{}}
}

// Send accounts for a new packet, and returns how long to wait before the next.
func (p *Pacer) Send(size int, now time.Time) time.Duration {
	p.sent++
	if now.Sub(p.reviewedAt) >= review && p.sent >= reviewSample {
		p.adjust(now)
	}
	p.spend(size, now)
	if debt := p.freeAt.Sub(now); debt > burst {
		return debt
	}
	return 0
}

// Repair accounts for a packet that a receiver asked for, and reports whether it
// may go now. Repairs come before new packets, and count towards the same rate.
func (p *Pacer) Repair(receiver uint64, size int, now time.Time) bool {
	p.missed[receiver]++
	if p.freeAt.Sub(now) > review {
		return false
	}
	p.spend(size, now)
	return true
}

// Time returns how long size bytes take at the present rate.
func (p *Pacer) Time(size int) time.Duration {
	return time.Duration(float64(size) / p.rate * float64(time.Second))
}

func (p *Pacer) spend(size int, now time.Time) {
	if p.freeAt.Before(now) {
		p.freeAt = now
	}
	p.freeAt = p.freeAt.Add(p.Time(size))
}

func (p *Pacer) adjust(now time.Time) {
	worst := 0
	for _, missed := range p.missed {
		worst = max(worst, missed)
	}
	if 3*worst > p.sent {
		p.rate = max(p.rate/2, min(slowest, p.full))
	} else {
		p.rate = min(p.rate*1.25, p.full)
	}
	p.reviewedAt, p.sent = now, 0
	clear(p.missed)
}
