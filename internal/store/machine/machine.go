// Package machine is the one authority behind spaces, locks, transactions and
// mailboxes: a deterministic state machine. Package service offers it to clients.
//
// The machine reads no clock and does no I/O. Wherever order matters it is taken
// from serial numbers, never from a map, so that every member computes the same state.
package machine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// A Machine is the state of a store. It is a [raftlog.Machine].
type Machine struct {
	mu sync.RWMutex
	state

	halted error  // only the log's calls touch it
	limits Limits // those of the command being applied
	// What the operation in progress has changed, for settle to follow up.
	touched []*storedTuple
	freed   []*lock
	emptied []*space
	terms   []index.Term // scratch

	// These tell the leader to look at PendingTxns, and at Relays, again.
	TxnsChanged, RelaysChanged wake.Signal
}

var _ raftlog.Machine[Result] = (*Machine)(nil)

// state is everything that a snapshot holds.
type state struct {
	now    time.Duration
	id     uuid.UUID
	epoch  uint64
	serial uint64 // numbers tuples, waiters, batches and register versions
	fence  uint64 // the last fencing token

	origins []Origin // never changed in place

	spaces   map[string]*space
	sessions map[leasing.ID]*session
	locks    map[string]*lock
	works    map[uuid.UUID]*work
	txns     map[uuid.UUID]*transaction // the unsettled ones
	relays   map[uint64]*subscription   // those that the leader keeps, by serial number

	held        lease.Table[leasing.ID, holding] // leases that holders renew, which get grace
	tupleLeases lease.Table[leasing.ID, *storedTuple]
	settled     lease.Table[uuid.UUID, wire.State] // outcomes kept for repeated calls

	bytes, waiting int
	version        wire.Version // whose rules apply
}

func newState() state {
	return state{
		version: wire.Newest,
		spaces:  map[string]*space{}, sessions: map[leasing.ID]*session{}, locks: map[string]*lock{},
		works: map[uuid.UUID]*work{}, txns: map[uuid.UUID]*transaction{}, relays: map[uint64]*subscription{},
	}
}

// NewMachine returns an empty store.
func NewMachine() *Machine {
	return &Machine{state: newState(), TxnsChanged: wake.NewSignal(), RelaysChanged: wake.NewSignal()}
}

// Begin starts an epoch. Sessions, claims, locks and undecided transactions of
// an earlier one end; tuples, registers, mailboxes and decisions stay.
func (m *Machine) Begin(now time.Duration, identity raftlog.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.noteOrigin(m.id, m.epoch)
	m.now, m.limits, m.id, m.epoch = now, noLimits, identity.ID, identity.Epoch
	m.serial, m.fence = max(m.serial, m.epoch), max(m.fence, m.epoch)
	m.forgetUndecided()
	for _, saved := range m.held.All(now) {
		if _, kept := saved.Value.(*mailbox); !kept {
			m.endLease(saved.Key, cancelled)
		}
	}
	m.finishStep()
}

// Resume gives holders time to renew after the store could not hear them.
func (m *Machine) Resume(now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now = now
	m.held.Grace(now)
}

// Advance ends the leases that are due. All of them end before anything is
// handed on, so that nothing goes to a waiter whose own time is up.
func (m *Machine) Advance(now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now, m.limits = now, noLimits
	for _, st := range m.tupleLeases.Expire(now) {
		m.remove(st)
	}
	for _, h := range m.held.Expire(now) {
		h.end(m, expired)
	}
	for range m.settled.Expire(now) { // Expiring is all there is to do.
	}
	m.finishStep()
}

// Deadline is when the next lease ends.
func (m *Machine) Deadline() time.Duration {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return min(m.held.Next(), m.tupleLeases.Next(), m.settled.Next())
}

func (m *Machine) nextSerial() uint64 {
	m.serial++
	return m.serial
}

// settle hands what has become free to those who wait for it.
func (m *Machine) settle() {
	for len(m.touched) > 0 {
		touched := m.touched
		m.touched = nil
		m.offer(touched)
	}
	for _, l := range m.freed {
		m.promote(l)
	}
	m.freed = nil
}

// finishStep settles, and drops the spaces that hold nothing.
func (m *Machine) finishStep() {
	m.settle()
	for _, sp := range m.emptied {
		if sp.isEmpty() {
			delete(m.spaces, sp.name)
		}
	}
	m.emptied = nil
}

// sortedBy returns the values of a map in order of a key that is unique among them.
func sortedBy[K comparable, V any, O cmp.Ordered](set map[K]V, key func(V) O) []V {
	return slices.SortedFunc(maps.Values(set), func(a, b V) int { return cmp.Compare(key(a), key(b)) })
}

// without returns list without v, in the same memory.
func without[V comparable](list []V, v V) []V {
	if i := slices.Index(list, v); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
