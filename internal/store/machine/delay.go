package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
)

// delay hides st for a time. Each space has its own table of delays, so that deleting it drops them at once.
func (m *Machine) delay(st *storedTuple, d time.Duration) {
	st.setHold(delayed)
	st.space.delays.Grant(st.serial, st, d, m.now)
	m.noteDue(st.space)
	m.hidden(st)
}

// delayLeft is 0 for a tuple that is not delayed, or is due.
func (m *Machine) delayLeft(st *storedTuple) time.Duration {
	_, delay, _ := st.space.delays.Get(st.serial, m.now)
	return delay.Remaining
}

// noteDue follows up a change to the delays of sp.
func (m *Machine) noteDue(sp *space) {
	if next := sp.delays.Next(); next == lease.Forever {
		m.due.Remove(sp)
	} else {
		m.due.Grant(sp, struct{}{}, next-m.now, m.now)
	}
}

// endDelays brings out the tuples that are due, as many as one entry may.
func (m *Machine) endDelays() {
	if m.due.Next() > m.now {
		return
	}
	var spaces []*space
	for sp := range m.due.Expire(m.now) {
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
	for _, st := range sp.delays.Expire(m.now) {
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
			sp.delays.Grant(d.Serial, st, d.Remaining, r.now)
		}
	}
	r.noteDue(sp)
}
