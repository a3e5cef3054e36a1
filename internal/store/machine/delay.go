package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
)

// dateSlack is how much of an outage delays do not count. It covers the age of a command's date, and leaders that differ a little.
const dateSlack = time.Second

// An outageCount lets delays run on while the store's clock stands still. Only the dates on either side of
// an outage can tell how long it was. A date that is set at any other time, or set back, changes no delay.
type outageCount struct {
	// Total is how far the clock of delays is ahead of the store's.
	Total time.Duration
	// ClockStart is the latest that the machine's has been while tuples were delayed.
	ClockStart int64
	// Open says that the store has resumed, and has seen no date since.
	Open bool
}

// delayClock is the time by which delays end.
func (s *state) delayClock() time.Duration { return s.now + s.outages.Total }

// countOutage follows up a new date.
func (m *Machine) countOutage() {
	o := &m.outages
	if m.due.Len() == 0 {
		*o = outageCount{ClockStart: m.clockStart}
		return
	}
	if o.Open && o.ClockStart != 0 {
		gap := min(m.clockStart-o.ClockStart, wire.MaxDelay.Milliseconds())
		o.Total += max(time.Duration(max(gap, 0))*time.Millisecond-dateSlack, 0)
	}
	o.ClockStart, o.Open = max(o.ClockStart, m.clockStart), false
}

// HasDelays reports whether any tuple is delayed.
func (m *Machine) HasDelays() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.due.Len() > 0
}

// nextDue is when the first delay ends, by the store's clock.
func (m *Machine) nextDue() time.Duration {
	if m.due.Len() == 0 {
		return lease.Forever
	}
	return max(m.due.Next()-m.outages.Total, m.now)
}

// delay hides st for a time. Each space has its own table of delays, so that deleting it drops them at once.
func (m *Machine) delay(st *storedTuple, d time.Duration) {
	st.setHold(delayed)
	st.space.delays.Grant(st.serial, st, d, m.delayClock())
	m.noteDue(st.space)
	m.hidden(st)
}

// delayLeft is 0 for a tuple that is not delayed, or is due.
func (m *Machine) delayLeft(st *storedTuple) time.Duration {
	_, delay, _ := st.space.delays.Get(st.serial, m.delayClock())
	return delay.Remaining
}

// noteDue follows up a change to the delays of sp.
func (m *Machine) noteDue(sp *space) {
	if next := sp.delays.Next(); next == lease.Forever {
		m.due.Remove(sp)
	} else {
		m.due.Grant(sp, struct{}{}, next, 0)
	}
}

// endDelays brings out the tuples that are due, as many as one entry may.
func (m *Machine) endDelays() {
	if m.due.Next() > m.delayClock() {
		return
	}
	var spaces []*space
	for sp := range m.due.Expire(m.delayClock()) {
		spaces = append(spaces, sp)
	}
	slices.SortFunc(spaces, func(a, b *space) int {
		return cmp.Or(cmp.Compare(a.delays.Next(), b.delays.Next()), cmp.Compare(a.name, b.name))
	})
	left := maxTidied
	for _, sp := range spaces {
		if left > 0 {
			left -= m.endDelaysOf(sp, left)
		}
		m.noteDue(sp)
	}
}

// endDelaysOf stops at about a weight, and returns the weight.
func (m *Machine) endDelaysOf(sp *space, most int) (weight int) {
	for _, st := range sp.delays.Expire(m.delayClock()) {
		level := wire.Visible
		if st.failures == 0 { // It was scheduled, and nobody has heard of it yet.
			level = wire.Written
		}
		st.setHold(free)
		m.changed(st, level)
		if weight += st.weight(); weight >= most {
			break
		}
	}
	return weight
}

// A savedDelay is what is left of a tuple's delay.
type savedDelay struct {
	Serial    uint64
	Remaining time.Duration
}

func (sp *space) saveDelays(now time.Duration) (saved []savedDelay) {
	for _, d := range sp.delays.All(now) {
		saved = append(saved, savedDelay{d.Key, d.State.Remaining})
	}
	return saved
}

func (r *restorer) restoreDelays(sp *space, saved []savedDelay) {
	for _, d := range saved {
		if st := r.tupleAt(d.Serial); st.space == sp {
			sp.delays.Grant(d.Serial, st, d.Remaining, r.delayClock())
		}
	}
	r.noteDue(sp)
}
