package machine

import (
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// These bound the work of one log entry, from version 2. They decide what an
// entry leaves for later, so a change to any of them needs a new version.
const (
	// A search may spend mostSteps. Each that gives up halves that for the rest of its entry, down to leastSteps.
	mostSteps, leastSteps = 8192, 512
	// Passing over a tuple that is held costs one step, and testing one costs testSteps and more for its size.
	testSteps = 8
	// maxHanded is how many tuples an entry hands out before it puts off takes of more than one.
	maxHanded = 8192
	// maxTidied is the weight of the tuples that an entry removes or releases for each kind of chore.
	maxTidied = 2048
	// leastTidied is what a transaction may release at its end all the same.
	leastTidied = 64
	// maxEnded is how many sessions, claims, locks and transactions run out in one entry.
	maxEnded = 1024
)

// An effort is what the log entry being applied has done so far.
type effort struct {
	gaveUp, handed, released int
}

// bounded reports whether the store's rules let an entry leave work for later.
func (m *Machine) bounded() bool { return m.version >= wire.Version2 }

// look is the search that a log entry makes. Only before version 2 is its haul always complete.
func (m *Machine) look(sp *space, want wanted, insist bool) haul {
	if !m.bounded() {
		return sp.find(want)
	}
	h := sp.glance(want, allowance{max(mostSteps>>m.effort.gaveUp, leastSteps), insist})
	if !h.complete() {
		m.effort.gaveUp++
	}
	return h
}

// mayLook reports whether this entry can answer a read, a take or a claim.
func (m *Machine) mayLook(op *wire.Op) bool {
	return !m.bounded() || m.unsettled[op.Space] == 0 && (limitOf(op) == 1 || m.effort.handed < maxHanded)
}

// A price is how many bytes of a tuple a template tests in one step, or 0 if it reads only the type.
type price int

func priceOf(t tuple.Template) (p price) {
	for _, c := range t.Conditions() {
		if c.Op() == tuple.Regexp {
			return 2
		}
		p = 256
	}
	return p
}

func (p price) of(st *storedTuple) int {
	if p == 0 {
		return testSteps
	}
	return testSteps + st.tuple.Size()/int(p)
}

// weight is about what removing st costs, where a small tuple costs 1.
func (st *storedTuple) weight() int { return 1 + int(st.terms)/8 + st.tuple.Size()/2048 }
