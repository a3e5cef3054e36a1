package machine

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

const (
	// outcomeMemory is how long a settled transaction answers repeated calls.
	outcomeMemory   = 30 * time.Second
	maxParticipants = 256
)

// A transaction is the manager's record, kept until every participant that needs
// the outcome has it. What the transaction does in this store is a [work].
type transaction struct {
	ref          wire.Ref
	serial       uint64
	lease        leasing.ID
	state        wire.State
	participants []wire.Participant // once it is decided, those yet to be told
	waiters      []*waiter
}

func (t *transaction) rank() uint64 { return t.serial }

// An Outcome is a step of two-phase commit, with the participants that need no more word.
type Outcome struct {
	ID    uuid.UUID
	State wire.State  `djinn:"state,omitempty"`
	Done  []uuid.UUID `djinn:"done,omitempty"`
}

func (m *Machine) begin(op *wire.Op) (wire.Reply, error) {
	_, _, settled := m.settled.Get(op.Txn, m.now)
	if op.Txn == uuid.Nil || settled || m.works[op.Txn] != nil || m.txns[op.Txn] != nil {
		return wire.Reply{}, fault.Invalidf("the transaction ID is in use")
	}
	ref := wire.Ref{ID: op.Txn, Manager: m.id, Epoch: m.epoch}
	t := &transaction{ref: ref, serial: m.nextSerial(), lease: op.Lease, state: wire.Active}
	m.txns[ref.ID], m.works[ref.ID] = t, &work{ref: ref, serial: t.serial}
	m.held.Grant(op.Lease, t, op.Term, m.now)
	return wire.Reply{Rest: &wire.Rest{Ref: ref}}, nil
}

func (t *transaction) end(m *Machine, _ ending) { m.decide(t, wire.Aborted) }

func (m *Machine) dropLease(t *transaction) {
	m.held.Remove(t.lease)
	t.lease = leasing.ID{}
}

// status returns the state of a transaction, and its record unless it is settled.
// Only the life of the store that began it may say that it is unknown.
func (m *Machine) status(ref wire.Ref) (*transaction, wire.State, error) {
	if t := m.txns[ref.ID]; t != nil {
		return t, t.state, nil
	}
	if state, _, ok := m.settled.Get(ref.ID, m.now); ok {
		return nil, state, nil
	}
	if ref.Manager != m.id || ref.Epoch != m.epoch {
		return nil, "", wire.ErrInDoubt
	}
	return nil, "", wire.ErrUnknownTxn
}

func (m *Machine) join(ref wire.Ref, p wire.Participant) error {
	t, state, err := m.status(ref)
	if err != nil {
		return err
	}
	if state != wire.Active {
		return fault.Errorf(wire.ErrCannotJoin, "cannot join: %w (%s)", wire.ErrNotActive, state)
	}
	i := slices.IndexFunc(t.participants, func(q wire.Participant) bool { return q.ID == p.ID })
	switch {
	case i >= 0 && t.participants[i] != p:
		m.decide(t, wire.Aborted)
		return fault.Errorf(wire.ErrCannotJoin, "participant %s has lost its state since it joined, so the transaction was aborted", p.ID)
	case i >= 0:
	case len(t.participants) == maxParticipants:
		return fault.Limit("participants", maxParticipants+1, maxParticipants)
	default:
		t.participants = append(t.participants, p)
	}
	return nil
}

func (m *Machine) commit(ref wire.Ref) (reply wire.Reply, err error) {
	t, state, err := m.status(ref)
	switch {
	case state == wire.Aborted:
		return reply, wire.ErrCannotCommit
	case state == wire.Voting:
		return pending, nil
	case state != wire.Active:
		return reply, err
	case m.works[ref.ID].unconfirmed > 0:
		return pending, nil
	case len(t.participants) == 0:
		m.decide(t, wire.Committed)
		return reply, nil
	}
	t.state = wire.Voting
	m.dropLease(t)
	m.freeze(m.works[ref.ID])
	m.TxnsChanged.Notify()
	return pending, nil
}

// resumeCommit goes on with a commit that waited for the receipts of w's takes.
func (m *Machine) resumeCommit(w *work) {
	isCommit := func(waiter *waiter) bool { return waiter.op.Kind == wire.Commit }
	if t := m.txns[w.ref.ID]; t != nil && !w.frozen && slices.ContainsFunc(t.waiters, isCommit) {
		_, _ = m.commit(t.ref) // The decision answers the waiters.
	}
}

func (m *Machine) abort(ref wire.Ref) error {
	t, state, err := m.status(ref)
	switch state {
	case wire.Committed:
		return wire.ErrCannotAbort
	case wire.Active, wire.Voting:
		m.decide(t, wire.Aborted)
	}
	return err
}

func (m *Machine) await(ref wire.Ref) (wire.Reply, error) {
	t, state, err := m.status(ref)
	if t != nil && (t.undecided() || len(t.participants) > 0) {
		return pending, nil
	}
	return wire.Reply{Rest: &wire.Rest{State: state}}, err
}

func (t *transaction) undecided() bool {
	return t.state == wire.Active || t.state == wire.Voting
}

func (m *Machine) decide(t *transaction, state wire.State) {
	t.state = state
	m.dropLease(t)
	m.finishWork(m.works[t.ref.ID], state == wire.Committed)
	m.progress(t)
}

// progress answers those who wait on a decided transaction, and settles it once all are told.
func (m *Machine) progress(t *transaction) {
	m.retryAll(t.waiters)
	if len(t.participants) > 0 {
		m.TxnsChanged.Notify()
		return
	}
	delete(m.txns, t.ref.ID)
	m.settled.Grant(t.ref.ID, t.state, outcomeMemory, m.now)
}

func (t *transaction) dropParticipants(done []uuid.UUID) {
	t.participants = slices.DeleteFunc(t.participants, func(p wire.Participant) bool { return slices.Contains(done, p.ID) })
}

// countVotes logs the decision, unless an abort came first.
func (m *Machine) countVotes(o Outcome) {
	if t := m.txns[o.ID]; t != nil && t.state == wire.Voting {
		t.dropParticipants(o.Done)
		m.decide(t, o.State)
	}
}

func (m *Machine) told(o Outcome) {
	if t := m.txns[o.ID]; t != nil && !t.undecided() {
		t.dropParticipants(o.Done)
		m.progress(t)
	}
}

// resolve is an operator's word. It finishes work that is in doubt, aborts an
// undecided transaction, or stops telling participants that are gone for good.
func (m *Machine) resolve(id uuid.UUID, state wire.State) error {
	t, w := m.txns[id], m.works[id]
	commit := state == wire.Committed
	switch {
	case !commit && state != wire.Aborted:
		return fault.Invalidf("a transaction is resolved as %s or %s", wire.Committed, wire.Aborted)
	case t == nil && w == nil:
		return fault.Errorf(wire.ErrUnknownTxn, "this store has no unfinished transaction %s", id)
	case commit && (t == nil && !w.frozen || t != nil && t.undecided()):
		return fault.Invalidf("transaction %s is not prepared, so it can only be aborted", id)
	case t == nil:
		m.finishWork(w, commit)
	case t.undecided():
		m.decide(t, state)
	case t.state == state:
		t.participants = nil
		m.progress(t)
	case commit:
		return wire.ErrCannotCommit
	default:
		return wire.ErrCannotAbort
	}
	return nil
}

// forgetUndecided is for a restored store. What was undecided in the backup may
// have been committed since, so it must not be reported as aborted.
func (m *Machine) forgetUndecided() {
	for _, t := range sortedBy(m.txns, (*transaction).rank) {
		if t.undecided() {
			for _, w := range slices.Clone(t.waiters) {
				m.dropWaiter(w)
			}
			m.dropLease(t)
			m.finishWork(m.works[t.ref.ID], false)
			delete(m.txns, t.ref.ID)
		}
	}
	for _, w := range sortedBy(m.works, (*work).rank) {
		m.abandonWork(w)
	}
}
