package machine

import (
	"math"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/leasing"
)

// chores is the work that was too much for the log entry that asked for it. Each
// later entry does a part, and while any is left the leader keeps logging entries.
type chores struct {
	// orphans are the leases of the tuples of deleted spaces.
	orphans []*index.Index[leasing.ID]
	// ending are the works that are over, but still hold tuples.
	ending     []*work
	disownings []disowning
	// unsettled counts, by space, the works and disownings that are part done there.
	// Whatever looks into such a space waits, so that each seems to happen at once.
	unsettled map[string]int
}

// A disowning drops what one subscription delivered to a mailbox between two serial numbers.
type disowning struct {
	Space, Origin  string
	After, Through uint64
}

func (c *chores) hasChores() bool { return len(c.orphans)+len(c.ending)+len(c.disownings) > 0 }

// quota returns n, or no limit under the rules of version 1.
func (m *Machine) quota(n int) int {
	if m.bounded() {
		return n
	}
	return math.MaxInt
}

// expire ends the leases that are due, earliest first, as many as one entry may.
func (m *Machine) expire() {
	left := m.quota(maxTidied)
	for _, st := range m.tupleLeases.Expire(m.now) {
		if left--; !st.gone() {
			left -= st.weight() - 1
			m.remove(st)
		}
		if left <= 0 {
			break
		}
	}
	for _, h := range m.held.ExpireSome(m.now, m.quota(maxEnded)) {
		h.end(m, expired)
	}
	for range m.settled.ExpireSome(m.now, m.quota(maxTidied)) {
	}
}

func (m *Machine) doChores() {
	m.dropOrphans()
	for left := maxTidied; left > 0 && len(m.ending) > 0; {
		w := m.ending[0]
		if left -= m.releaseTuples(w, left); len(w.stored) == 0 {
			m.ending[0], m.ending = nil, m.ending[1:]
			m.unsettleAll(w, -1)
		}
	}
	if len(m.disownings) > 0 && m.disown(&m.disownings[0]) {
		m.unsettle(m.disownings[0].Space, -1)
		m.disownings = m.disownings[1:]
	}
}

func (m *Machine) unsettle(space string, change int) {
	if m.unsettled[space] += change; m.unsettled[space] == 0 {
		delete(m.unsettled, space)
	}
}

func (m *Machine) unsettleAll(w *work, change int) {
	for name := range w.spaces {
		m.unsettle(name, change)
	}
}

func (m *Machine) dropOrphans() {
	for left := maxTidied; left > 0 && len(m.orphans) > 0; {
		leases := m.orphans[0]
		for ref, id := range leases.Search(index.Search[leasing.ID]{}) {
			leases.Remove(ref, nil)
			if st, ok := m.tupleLeases.Peek(id); ok && st.gone() {
				m.tupleLeases.Remove(id)
			}
			if left--; left == 0 {
				break
			}
		}
		if leases.Len() == 0 {
			m.orphans[0], m.orphans = nil, m.orphans[1:]
		}
	}
}

// disown does a part of d, and reports whether it is done.
func (m *Machine) disown(d *disowning) bool {
	sp, left := m.spaces[d.Space], m.quota(maxTidied)
	if sp == nil {
		return true
	}
	for _, st := range sp.stored.Search(index.Search[*storedTuple]{After: sp.refAt(d.After)}) {
		if st.serial > d.Through {
			break
		}
		if left <= 0 {
			return false
		}
		if left, d.After = left-st.weight(), st.serial; st.origin() == d.Origin {
			m.remove(st)
		}
	}
	return true
}
