package daemon

import (
	"math/bits"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/bus/wire"
)

// laneCount is how many sources can be served at the same moment.
const laneCount = 8

// A lane accepts the messages of some sources. Its lock is held from the test
// for repeats until the messages are in every queue, so each source's stay in order
// even when copies arrive by two ways at once. It is taken after the daemon's.
type lane struct {
	index int

	mu      sync.Mutex
	sources wire.Sources[seen]

	published, received, transmitted uint64

	// Scratch space.
	touched, found []*subscription
}

// A laneSet has a bit for each lane.
type laneSet uint

func laneIndex(source uuid.UUID) int { return int(source[0]) % laneCount }

func lanesOf(parcels []checkedParcel) (set laneSet) {
	for i := range parcels {
		set |= 1 << laneIndex(parcels[i].Source)
	}
	return set
}

// enter takes the locks for accepting messages in some lanes. It takes them in order, so that callers cannot deadlock.
func (d *Daemon) enter(set laneSet) {
	d.mu.RLock()
	for ; set != 0; set &= set - 1 {
		d.lanes[bits.TrailingZeros(uint(set))].mu.Lock()
	}
}

func (d *Daemon) exit(set laneSet) {
	for ; set != 0; set &= set - 1 {
		d.lanes[bits.TrailingZeros(uint(set))].mu.Unlock()
	}
	d.mu.RUnlock()
}

// mark notes that s is to get some messages of the parcel being accepted.
func (l *lane) mark(s *subscription, mask uint64) {
	if s.marks[l.index] == 0 {
		l.touched = append(l.touched, s)
	}
	s.marks[l.index] |= mask
}
