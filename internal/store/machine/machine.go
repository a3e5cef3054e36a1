// Package machine is the one authority behind spaces, locks, transactions and
// mailboxes: a deterministic state machine. Package service offers it to clients.
//
// The machine reads no clock and does no I/O. Wherever order matters it is taken
// from serial numbers, never from a map, so that every member computes the same state.
package machine

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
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
	touched  []*storedTuple
	freed    []*lock
	emptied  []*space
	reassign bool         // the reservers may have something to get
	terms    []index.Term // scratch

	effort  effort
	sieve   sieve
	crowded atomic.Bool

	capacity int           // the cap on bytes of the last command
	leastCap atomic.Int64  // part of the state, but read without the lock
	scanning chan struct{} // holds a token for each scan that is at work

	// These tell the leader to look at PendingTxns, Relays and Searches again.
	TxnsChanged, RelaysChanged, SearchesChanged wake.Signal
}

var _ raftlog.Machine[Result] = (*Machine)(nil)

// state is everything that a snapshot holds.
type state struct {
	now    time.Duration
	id     uuid.UUID
	epoch  uint64
	serial uint64 // numbers tuples, waiters, batches and register versions
	fence  uint64 // the last fencing token
	// clockStart is the date at which now was 0, as the last command had it: see noteDate.
	clockStart int64
	outages    outageCount

	// advanced is the time of the last Advance. Spaces share it, so that a tuple can tell that its lease is over.
	advanced *time.Duration

	origins []Origin // never changed in place

	spaces    map[string]*space
	sessions  map[leasing.ID]*session
	locks     map[string]*lock
	works     map[uuid.UUID]*work
	txns      map[uuid.UUID]*transaction // the unsettled ones
	relays    map[uint64]*subscription   // those that the leader keeps, by serial number
	searches  map[uint64]*queue          // by round
	reservers []*waiter                  // those who wait for devices, by serial number
	// reassignAt is when one of them may have a device that it was too soon to grant, or 0.
	reassignAt time.Duration
	chores

	held        lease.Table[leasing.ID, holding] // leases that holders renew, which get grace
	tupleLeases lease.Table[leasing.ID, *storedTuple]
	due         lease.Table[*space, struct{}]      // when the first delay of each space ends
	settled     lease.Table[uuid.UUID, wire.State] // outcomes kept for repeated calls

	bytes, indexBytes, waiting int
	unindexed                  int // queues with a template that isUnindexed
	eventTuples                eventTuples
	orderBytes                 *atomic.Int64 // of the ordered indexes, which are this member's own
	version                    wire.Version  // whose rules apply
}

func newState() state {
	return state{
		version: wire.Newest, advanced: new(time.Duration),
		spaces: map[string]*space{}, sessions: map[leasing.ID]*session{}, locks: map[string]*lock{},
		works: map[uuid.UUID]*work{}, txns: map[uuid.UUID]*transaction{}, relays: map[uint64]*subscription{},
		searches: map[uint64]*queue{}, chores: chores{unsettled: map[string]int{}}, orderBytes: new(atomic.Int64),
	}
}

// NewMachine returns an empty store.
func NewMachine() *Machine {
	return &Machine{
		state: newState(), capacity: Limits{}.withDefaults().bytes(), scanning: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
		TxnsChanged: wake.NewSignal(), RelaysChanged: wake.NewSignal(), SearchesChanged: wake.NewSignal(),
	}
}

// Begin starts an epoch. Sessions, claims, locks and undecided transactions of
// an earlier one end; tuples, registers, mailboxes and decisions stay.
func (m *Machine) Begin(now time.Duration, identity raftlog.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.noteOrigin(m.id, m.epoch)
	m.now, m.limits, m.id, m.epoch = now, noLimits, identity.ID, identity.Epoch
	m.effort = effort{}
	m.serial, m.fence = max(m.serial, m.epoch), max(m.fence, m.epoch)
	m.forgetUndecided()
	for _, saved := range m.held.All(now) {
		if _, kept := saved.Value.(*mailbox); !kept {
			m.endLease(saved.Key, cancelled)
		}
	}
	for m.hasChores() { // Nobody is being served yet.
		m.doChores()
	}
	m.finishStep()
}

// Resume gives holders time to renew after the store could not hear them.
func (m *Machine) Resume(now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.now = now; m.bounded() {
		m.held.DeferGrace(now)
		m.outages.Open = true
	} else {
		m.held.Grace(now)
	}
}

// Advance starts a log entry. It ends leases that are due, and does a part of the
// chores. Nothing is handed on to a waiter whose own time is up.
func (m *Machine) Advance(now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now, *m.advanced, m.limits, m.effort = now, now, noLimits, effort{}
	m.expire()
	m.endDelays()
	m.doChores()
	m.finishStep()
}

// Deadline is when the next lease ends, or now if there are chores.
func (m *Machine) Deadline() time.Duration {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.hasChores() {
		return m.now
	}
	return min(m.held.Next(), m.tupleLeases.Next(), m.settled.Next(), m.nextDue(), m.nextReassignment())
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
		if m.bounded() {
			m.offer(touched)
		} else {
			m.offerToRetry(touched)
		}
	}
	for _, l := range m.freed {
		m.promote(l)
	}
	m.freed = nil
	m.serveReservers()
}

// finishStep settles, and drops the spaces that hold nothing.
func (m *Machine) finishStep() {
	m.settle()
	m.shedEvents()
	for _, sp := range m.emptied {
		if sp.isEmpty() {
			delete(m.spaces, sp.name)
		}
	}
	m.emptied = nil
	m.yieldOrders()
	m.crowded.Store(m.bounded() && m.unindexed >= crowd)
}

// sortedBy returns the values of a map in order of a key that is unique among them.
func sortedBy[K comparable, V any, O cmp.Ordered](set map[K]V, key func(V) O) []V {
	return slices.SortedFunc(maps.Values(set), func(a, b V) int { return cmp.Compare(key(a), key(b)) })
}

// keysOf returns the keys of a map as a set.
func keysOf[K comparable, V any](of map[K]V) map[K]bool {
	keys := make(map[K]bool, len(of))
	for key := range of {
		keys[key] = true
	}
	return keys
}

// without returns list without v, in the same memory.
func without[V comparable](list []V, v V) []V {
	if i := slices.Index(list, v); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
