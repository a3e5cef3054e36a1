package machine

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// A snapshot is a run of records, each a 4-byte length and a msgpack value: one
// savedState, and then a savedTuple for each tuple of each of its spaces. Tuples,
// waiters and works are referred to by their serial numbers.
type savedState struct {
	Version              wire.Version // the store's
	ID                   uuid.UUID
	Epoch, Serial, Fence uint64
	Spaces               []savedSpace
	EventTuples          []tuple.Tuple `djinn:"eventTuples,omitempty"` // from version 2
	Mailboxes            []savedMailbox
	Works                []savedWork
	Transactions         []savedTransaction
	Sessions             []savedSession
	Waiters              []savedWaiter // oldest first
	Held                 []savedLease  // in the order granted, as are the next two
	Perishable           []savedLease
	Settled              []lease.Saved[uuid.UUID, wire.State]
	Origins              []Origin      `djinn:"origins,omitempty"`
	Orphans              []leasing.ID  `djinn:"orphans,omitempty"`
	Disownings           []disowning   `djinn:"disownings,omitempty"`
	GraceEnds            time.Duration `djinn:"graceEnds,omitempty"` // of Held
	LeastCap             int64         `djinn:"leastCap,omitempty"`
	ClockStart           int64         `djinn:"clockStart,omitempty"`
	Outages              *outageCount  `djinn:"outages,omitempty"`
	ReassignAt           time.Duration `djinn:"reassignAt,omitempty"`
}

type savedSpace struct {
	Name      string
	Entries   int
	Registers []savedRegister
	Delays    []savedDelay `djinn:"delays,omitempty"` // in the order granted
}

type savedMailbox struct {
	Space         string
	Capacity      int
	Subscriptions []savedSubscription
}

type savedSubscription struct {
	Name     string
	Serial   uint64
	Source   codec.Raw
	Dropping bool
	Progress RelayProgress
	Seen     []SeenItem `djinn:"seen,omitempty"`
}

type savedRegister struct {
	Name     string
	Register wire.Register
}

type savedTuple struct {
	Serial   uint64
	Tuple    tuple.Tuple
	Failures uint32              `djinn:"failures,omitempty"`
	Hold     hold                `djinn:"hold,omitempty"`
	Origin   string              `djinn:"origin,omitempty"`
	Failure  *wire.FailedAttempt `djinn:"failure,omitempty"`
}

type savedWork struct {
	Ref             wire.Ref
	Serial          uint64
	Term            time.Duration
	Foreign, Frozen bool
	Locks           []savedLock
	Spaces          []string   `djinn:"spaces,omitempty"`
	Outcome         wire.State `djinn:"outcome,omitempty"`
}

type savedLock struct {
	Entry             uint64
	Wrote, Took, Read bool
}

type savedTransaction struct {
	Ref          wire.Ref
	Serial       uint64
	State        wire.State
	Participants []wire.Participant `djinn:"participants,omitempty"`
}

type savedSession struct {
	ID       leasing.ID
	Answer   wire.Answer
	Receipts []savedReceipt
	Outbox   []wire.Reply `djinn:"outbox,omitempty"`
	Heard    uint64
	// EventTuples numbers the tuple of each event in Outbox among the state's, from 1. A gap has 0.
	EventTuples []int         `djinn:"eventTuples,omitempty"`
	Earlier     []wire.Answer `djinn:"earlier,omitempty"`
	First       uint64        `djinn:"first,omitempty"`
}

type savedReceipt struct {
	Request, Position uint64
	Entries           []uint64
	Work              uint64
	Lease             leasing.ID
	Batch             uint64 `djinn:"batch,omitempty"`
}

type savedWaiter struct {
	Op             wire.Op
	Session        leasing.ID
	Serial, Events uint64
	Dropping       bool
	// Search is its queue's, if it is first there.
	Search *search `djinn:"search,omitempty"`
}

// A savedLease says what it holds by its Kind, and Serial or Name.
type savedLease struct {
	ID       leasing.ID
	State    lease.State
	Kind     string         `djinn:"kind,omitempty"`
	Serial   uint64         `djinn:"serial,omitempty"`
	Name     string         `djinn:"name,omitempty"`
	Label    string         `djinn:"label,omitempty"`
	Attempts int            `djinn:"attempts,omitempty"`
	Claimed  int64          `djinn:"claimed,omitempty"` // a date
	Holder   *holderDetails `djinn:"holder,omitempty"`
}

// The kinds of savedLease.
const (
	ofSession     = "session"
	ofWaiter      = "waiter"
	ofClaim       = "claim"
	ofLock        = "lock"
	ofTransaction = "transaction"
	ofMailbox     = "mailbox"
)

// Snapshot copies the state, but not the bytes of tuples, which never change.
func (m *Machine) Snapshot(now time.Duration) func(io.Writer) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	saved := savedState{Version: m.version, ID: m.id, Epoch: m.epoch, Serial: m.serial, Fence: m.fence, Settled: m.settled.All(now)}
	saved.Origins, saved.GraceEnds = m.origins, m.held.GraceEnds
	stored := m.saveSpaces(&saved, now)
	m.saveTransactions(&saved)
	m.saveLeases(&saved, now)
	if m.version >= wire.Version2 {
		saved.LeastCap, saved.ClockStart, saved.ReassignAt = m.LeastCap(), m.clockStart, m.reassignAt
		saved.Outages = new(m.outages)
		saveEventTuples(&saved)
	}
	saved.Disownings = slices.Clone(m.disownings)
	for _, leases := range m.orphans {
		saved.Orphans = slices.AppendSeq(saved.Orphans, leases.Candidates(nil))
	}

	return func(w io.Writer) error {
		// Tuples get their leases as they are written, so this is the order granted.
		slices.SortFunc(saved.Perishable, func(a, b savedLease) int { return cmp.Compare(a.Serial, b.Serial) })
		out := bufio.NewWriterSize(w, 64<<10)
		err := writeRecord(out, &saved)
		for i := 0; i < len(stored) && err == nil; i++ {
			err = writeRecord(out, &stored[i])
		}
		if err != nil {
			return err
		}
		return out.Flush()
	}
}

// writeRecord encodes straight into the free part of w's buffer, if the record fits there.
func writeRecord(w *bufio.Writer, record any) error {
	b, err := codec.Append(append(w.AvailableBuffer(), 0, 0, 0, 0), record)
	if err == nil {
		binary.BigEndian.PutUint32(b, uint32(len(b)-4))
		_, err = w.Write(b)
	}
	return err
}

func (m *Machine) saveSpaces(saved *savedState, now time.Duration) (stored []savedTuple) {
	for _, sp := range sortedBy(m.spaces, func(sp *space) string { return sp.name }) {
		s := savedSpace{Name: sp.name, Entries: sp.stored.Len(), Delays: sp.saveDelays(now + m.outages.Total)}
		for _, name := range slices.Sorted(maps.Keys(sp.registers)) {
			s.Registers = append(s.Registers, savedRegister{name, sp.registers[name]})
		}
		saved.Spaces = append(saved.Spaces, s)
		stored = slices.Grow(stored, s.Entries)
		for st := range sp.stored.Candidates(nil) {
			stored = append(stored, savedTuple{st.serial, st.tuple, st.failures, st.hold, st.origin(), st.failure()})
		}
	}
	return stored
}

func (m *Machine) saveTransactions(saved *savedState) {
	for _, w := range append(sortedBy(m.works, (*work).rank), m.ending...) {
		s := savedWork{Ref: w.ref, Serial: w.serial, Term: w.term, Foreign: w.foreign, Frozen: w.frozen, Outcome: w.outcome}
		if m.bounded() {
			s.Spaces = slices.Sorted(maps.Keys(w.spaces))
		}
		for _, st := range w.stored {
			if t := st.ties; !st.gone() {
				s.Locks = append(s.Locks, savedLock{st.serial, t.writer == w, t.taker == w, slices.Contains(t.readers, w)})
			}
		}
		saved.Works = append(saved.Works, s)
	}
	for _, t := range sortedBy(m.txns, (*transaction).rank) {
		saved.Transactions = append(saved.Transactions, savedTransaction{t.ref, t.serial, t.state, slices.Clone(t.participants)})
	}
}

func (m *Machine) saveLeases(saved *savedState, now time.Duration) {
	waiters := map[uint64]*waiter{}
	for _, l := range m.held.All(now) {
		s := savedLease{ID: l.Key, State: l.State}
		switch h := l.Value.(type) {
		case *session:
			s.Kind = ofSession
			saved.Sessions = append(saved.Sessions, m.saveSession(h))
			for _, w := range h.waiters {
				waiters[w.serial] = w
			}
		case *waiter:
			s.Kind, s.Serial = ofWaiter, h.serial
		case *claim:
			s.Kind, s.Serial, s.Attempts, s.Label, s.Claimed = ofClaim, h.stored.serial, h.attempts, h.worker, h.since
		case *holder:
			m.saveHolder(h, &s)
		case *transaction:
			s.Kind, s.Serial = ofTransaction, h.serial
		case *mailbox:
			s.Kind, s.Name = ofMailbox, h.space.name
			saved.Mailboxes = append(saved.Mailboxes, saveMailbox(h))
		}
		saved.Held = append(saved.Held, s)
	}
	for _, w := range sortedBy(waiters, (*waiter).rank) {
		s := savedWaiter{Op: w.op, Session: w.session.id, Serial: w.serial, Events: w.events, Dropping: w.dropping}
		if q := w.queue; q != nil && q.search != nil && q.first() == w {
			s.Search = new(*q.search)
		}
		saved.Waiters = append(saved.Waiters, s)
	}
	saved.Perishable = slices.Grow(saved.Perishable, m.tupleLeases.Len())
	for l := range m.tupleLeases.Unordered(now) {
		saved.Perishable = append(saved.Perishable, savedLease{ID: l.Key, State: l.State, Serial: l.Value.serial})
	}
}

func saveMailbox(box *mailbox) savedMailbox {
	saved := savedMailbox{Space: box.space.name, Capacity: box.capacity}
	for _, s := range box.subscriptions {
		saved.Subscriptions = append(saved.Subscriptions, savedSubscription{s.name, s.serial, s.encoded, s.dropping, s.progress, s.seenItems()})
	}
	return saved
}

func (m *Machine) saveSession(s *session) savedSession {
	saved := savedSession{ID: s.id, Answer: s.answer, Outbox: slices.Clone(s.outbox), Heard: s.heard}
	saved.Earlier, saved.First = slices.Clone(s.earlier), s.first
	for _, r := range s.receipts {
		receipt := savedReceipt{Request: r.request, Position: r.position, Batch: r.batch, Lease: r.lease}
		for _, st := range r.stored {
			receipt.Entries = append(receipt.Entries, st.serial)
		}
		if r.work != nil {
			receipt.Work = r.work.serial
		}
		saved.Receipts = append(saved.Receipts, receipt)
	}
	return saved
}
