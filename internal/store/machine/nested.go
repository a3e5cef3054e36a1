package machine

import (
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// longestChain bounds the search for a deadlock: how many jobs in a row it follows, each of which waits for the next.
const longestChain = 16

// A parent is a holder as a reservation nested in it names it. The identity keeps anyone from naming another's.
type parent struct {
	token    uint64
	identity string
}

// A parentSet has the holders that cannot finish before some waiters are served.
type parentSet map[parent]bool

func parentsOf(waiters []*waiter) parentSet {
	parents := parentSet{}
	for _, w := range waiters {
		for _, token := range w.op.Locks.Within {
			parents[parent{token, w.op.Locks.Identity}] = true
		}
	}
	return parents
}

func (s parentSet) has(h *holder) bool { return h != nil && s[parent{h.token, h.Identity}] }

// deviceHolders returns a quick way to find a device's holder, for as long as no lock changes hands.
func (m *Machine) deviceHolders() func(uuid.UUID) *holder {
	holders := map[uuid.UUID]*holder{}
	return func(id uuid.UUID) *holder {
		h, known := holders[id]
		if !known {
			h = m.holderOf(wire.DeviceLock(id))
			holders[id] = h
		}
		return h
	}
}

// checkDeadlock refuses w, which is in line, if what it needs cannot be free before it is served.
// Only a new or changed request can close such a circle, so the others need no second look.
func (m *Machine) checkDeadlock(w *waiter, line []*waiter) error {
	if len(w.op.Locks.Within) == 0 {
		return nil
	}
	holderOf := m.deviceHolders()
	if own := stuckAmong([]*waiter{w}, holderOf); own != nil {
		device := heldByOneOf(parentsOf(own), w, holderOf)
		return deadlock(fault.ErrInvalid, device.Name+" is reserved by the job that this request is part of")
	}
	if stuck := stuckAmong(line, holderOf); slices.Contains(stuck, w) {
		others, own := parentsOf(stuck), parentsOf([]*waiter{w})
		for p := range own {
			delete(others, p)
		}
		device := heldByOneOf(others, w, holderOf)
		return deadlock(wire.ErrLocked, heldBy(device.Name, holderOf(device.ID))+", whose job waits in turn for this one")
	}
	return nil
}

func deadlock(kind error, cause string) error {
	return fault.Errorf(kind, "%w", fault.Errorf(wire.ErrDeadlock, "%s, so the wait would never end: ask for both at once, in one reservation", cause))
}

// stuckAmong returns the nested waiters that are left when every holder that can finish has done so.
// One that lacks devices even with all of them free waits for more to appear, and is not stuck.
func stuckAmong(line []*waiter, holderOf func(uuid.UUID) *holder) []*waiter {
	stuck := slices.DeleteFunc(slices.Clone(line), func(w *waiter) bool { return len(w.op.Locks.Within) == 0 || !canBeMet(w.op.Locks.Wants) })
	for i := 0; i < longestChain && len(stuck) > 0; i++ {
		unfinished, before := parentsOf(stuck), len(stuck)
		stuck = slices.DeleteFunc(stuck, func(w *waiter) bool {
			return newMatching(func(id uuid.UUID) bool { return !unfinished.has(holderOf(id)) }).addAll(w.op.Locks.Wants) != nil
		})
		if len(stuck) == before {
			return stuck
		}
	}
	return nil
}

// heldByOneOf returns the first of w's candidates that one of parents holds. There must be one.
func heldByOneOf(parents parentSet, w *waiter, holderOf func(uuid.UUID) *holder) wire.Device {
	var candidates []wire.Device
	for _, want := range w.op.Locks.Wants {
		candidates = append(candidates, want.Candidates...)
	}
	return candidates[slices.IndexFunc(candidates, func(d wire.Device) bool { return parents.has(holderOf(d.ID)) })]
}
