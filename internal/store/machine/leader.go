package machine

import (
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/wire"
)

// A PendingTxn is a transaction that needs the leader to talk to its other parties.
type PendingTxn struct {
	Ref          wire.Ref
	State        wire.State
	Participants []wire.Participant

	// Foreign says that another store is the manager, which gave it Term.
	Foreign bool
	Term    time.Duration
	// Restored says that the work is from an earlier epoch of this store, and may
	// have been finished since the backup was taken.
	Restored bool
}

// PendingTxns returns the IDs that [Machine.PendingTxn] knows.
func (m *Machine) PendingTxns() map[uuid.UUID]bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	ids := map[uuid.UUID]bool{}
	for id, t := range m.txns {
		if t.state != wire.Active {
			ids[id] = true
		}
	}
	for id, w := range m.works {
		if w.foreign {
			ids[id] = true
		}
	}
	return ids
}

// PendingTxn describes a transaction, and reports whether it needs the leader.
func (m *Machine) PendingTxn(id uuid.UUID) (PendingTxn, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if t := m.txns[id]; t != nil {
		return PendingTxn{Ref: t.ref, State: t.state, Participants: slices.Clone(t.participants)}, t.state != wire.Active
	}
	if w := m.works[id]; w != nil {
		return PendingTxn{Ref: w.ref, State: w.foreignState(), Foreign: true, Term: w.term, Restored: w.serial <= m.epoch}, true
	}
	return PendingTxn{}, false
}

// A RelayState is a copy of what the log holds of a subscription that the leader relays.
type RelayState struct {
	Serial   uint64
	Source   wire.Source
	Progress RelayProgress
	Seen     map[uuid.UUID]uint32
}

// Relays returns the serial numbers that [Machine.Relay] knows.
func (m *Machine) Relays() map[uint64]bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return keysOf(m.relays)
}

// Relay describes a relay, and reports whether there is one.
func (m *Machine) Relay(serial uint64) (RelayState, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if s := m.relays[serial]; s != nil {
		return RelayState{serial, s.source, s.progress, maps.Clone(s.seen)}, true
	}
	return RelayState{}, false
}
