package machine

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/tuple"
)

const (
	// maxOrigins is how many earlier epochs a store remembers.
	maxOrigins = 32
	// maxFingerprints is how many of an origin's tuples are told apart by their contents.
	maxFingerprints = 1024
)

// An Origin says which tuples a store took over from an earlier epoch. If that
// epoch ran on elsewhere, its other tuples are the ones that the store has never had.
type Origin struct {
	Store uuid.UUID
	// Epoch is 0 if it was not recorded.
	Epoch uint64
	// The tuples are those with serial numbers up to Through, and those whose
	// fingerprints are in Newest. A number alone would not do for the newest: a
	// transaction may have been open, and a log's unconfirmed end may have been rewritten.
	Through uint64
	Newest  []uint64 `djinn:"newest,omitempty"`
}

func fingerprint(st *storedTuple) uint64 {
	encoded, _ := codec.Append(binary.BigEndian.AppendUint64(nil, st.serial), st.tuple) // A stored tuple always encodes.
	sum := fnv.New64a()
	sum.Write(encoded)
	return sum.Sum64()
}

// committed returns the tuples that no open transaction has written, oldest first.
func (m *Machine) committed() (all []*storedTuple) {
	for _, sp := range m.spaces {
		for st := range sp.stored.Candidates(nil) {
			if st.ties == nil || st.ties.writer == nil {
				all = append(all, st)
			}
		}
	}
	slices.SortFunc(all, func(a, b *storedTuple) int { return cmp.Compare(a.serial, b.serial) })
	return all
}

// origin describes the tuples that are older than the present epoch.
func (m *Machine) origin(store uuid.UUID, epoch uint64) Origin {
	o := Origin{Store: store, Epoch: epoch}
	for _, st := range slices.Backward(m.committed()) {
		if len(o.Newest) == maxFingerprints {
			o.Through = st.serial
			break
		}
		if st.serial <= m.epoch {
			o.Newest = append(o.Newest, fingerprint(st))
		}
	}
	return o
}

// noteOrigin ends Begin. It is given the identity that the state had before.
func (m *Machine) noteOrigin(store uuid.UUID, epoch uint64) {
	if epoch != 0 {
		m.origins = append(slices.Clip(m.origins[max(len(m.origins)+1-maxOrigins, 0):]), m.origin(store, epoch))
	}
}

// Origins returns what the store took over from earlier epochs. If its epoch was
// begun by a program that kept no record, the tuples that are still here stand in.
func (m *Machine) Origins() []Origin {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if len(m.origins) == 0 {
		return []Origin{m.origin(m.id, 0)}
	}
	return m.origins
}

// A Leftover is a tuple of a retired store.
type Leftover struct {
	Serial uint64
	Tuple  tuple.Tuple
	// Term is what is left of its lease, or 0 if it has none.
	Term time.Duration
	// Delay is for how much longer it is hidden.
	Delay time.Duration
}

// Leftovers returns, by space and oldest first, the tuples that a store with the
// given origins has never had. The machine must have just begun an epoch, so that
// nothing is claimed and its own origins hold its whole descent.
func (m *Machine) Leftovers(origins []Origin) map[string][]Leftover {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var through uint64
	known := map[uint64]bool{}
	for _, o := range origins {
		if slices.ContainsFunc(m.origins, func(own Origin) bool { return own.Store == o.Store && (own.Epoch == o.Epoch || o.Epoch == 0) }) {
			through = max(through, o.Through)
		}
		for _, sum := range o.Newest {
			known[sum] = true
		}
	}
	leftovers := map[string][]Leftover{}
	for _, st := range m.committed() {
		if st.serial <= through || known[fingerprint(st)] {
			continue
		}
		l := Leftover{Serial: st.serial, Tuple: st.tuple}
		l.Term, l.Delay = m.remaining(st), m.delayLeft(st)
		leftovers[st.space.name] = append(leftovers[st.space.name], l)
	}
	return leftovers
}

// Serial rises with every change, so it tells which of two copies of an epoch is later.
func (m *Machine) Serial() uint64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.serial
}
