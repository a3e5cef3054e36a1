package store

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/storewire"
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
	ref          storewire.Ref
	serial       uint64
	lease        leasing.ID
	state        storewire.State
	participants []storewire.Participant // once it is decided, those yet to be told
	waiters      []*waiter
}

func (t *transaction) rank() uint64 { return t.serial }

// An outcome is a step of two-phase commit, with the participants that need no more word.
type outcome struct {
	ID    uuid.UUID
	State storewire.State `djinn:"state,omitempty"`
	Done  []uuid.UUID     `djinn:"done,omitempty"`
}

func (m *Machine) callCoordinator() { signal(m.duties) }

func (m *Machine) begin(op *storewire.Op) (storewire.Reply, error) {
	_, _, settled := m.settled.Get(op.Txn, m.now)
	if op.Txn == uuid.Nil || settled || m.works[op.Txn] != nil || m.txns[op.Txn] != nil {
		return storewire.Reply{}, fault.Invalidf("the transaction ID is in use")
	}
	ref := storewire.Ref{ID: op.Txn, Manager: m.id, Epoch: m.epoch}
	t := &transaction{ref: ref, serial: m.nextSerial(), lease: op.Lease, state: storewire.Active}
	m.txns[ref.ID], m.works[ref.ID] = t, &work{ref: ref, serial: t.serial}
	m.held.Grant(op.Lease, t, op.Term, m.now)
	return storewire.Reply{Rest: &storewire.Rest{Ref: ref}}, nil
}

func (t *transaction) end(m *Machine, _ ending) { m.decide(t, storewire.Aborted) }

func (m *Machine) dropLease(t *transaction) {
	m.held.Remove(t.lease)
	t.lease = leasing.ID{}
}

// status returns the state of a transaction, and its record unless it is settled.
// Only the life of the store that began it may say that it is unknown.
func (m *Machine) status(ref storewire.Ref) (*transaction, storewire.State, error) {
	if t := m.txns[ref.ID]; t != nil {
		return t, t.state, nil
	}
	if state, _, ok := m.settled.Get(ref.ID, m.now); ok {
		return nil, state, nil
	}
	if ref.Manager != m.id || ref.Epoch != m.epoch {
		return nil, "", storewire.ErrInDoubt
	}
	return nil, "", storewire.ErrUnknownTxn
}

func (m *Machine) join(ref storewire.Ref, p storewire.Participant) error {
	t, state, err := m.status(ref)
	if err != nil {
		return err
	}
	if state != storewire.Active {
		return fault.Errorf(storewire.ErrCannotJoin, "cannot join: %w (%s)", storewire.ErrNotActive, state)
	}
	i := slices.IndexFunc(t.participants, func(q storewire.Participant) bool { return q.ID == p.ID })
	switch {
	case i >= 0 && t.participants[i] != p:
		m.decide(t, storewire.Aborted)
		return fault.Errorf(storewire.ErrCannotJoin, "participant %s has lost its state since it joined, so the transaction was aborted", p.ID)
	case i >= 0:
	case len(t.participants) == maxParticipants:
		return fault.Limit("participants", maxParticipants+1, maxParticipants)
	default:
		t.participants = append(t.participants, p)
	}
	return nil
}

func (m *Machine) commit(ref storewire.Ref) (reply storewire.Reply, err error) {
	t, state, err := m.status(ref)
	switch {
	case state == storewire.Aborted:
		return reply, storewire.ErrCannotCommit
	case state == storewire.Voting:
		return pending, nil
	case state != storewire.Active:
		return reply, err
	case m.works[ref.ID].unconfirmed > 0:
		return pending, nil
	case len(t.participants) == 0:
		m.decide(t, storewire.Committed)
		return reply, nil
	}
	t.state = storewire.Voting
	m.dropLease(t)
	m.freeze(m.works[ref.ID])
	m.callCoordinator()
	return pending, nil
}

// resumeCommit goes on with a commit that waited for the receipts of w's takes.
func (m *Machine) resumeCommit(w *work) {
	isCommit := func(waiter *waiter) bool { return waiter.op.Kind == storewire.Commit }
	if t := m.txns[w.ref.ID]; t != nil && !w.frozen && slices.ContainsFunc(t.waiters, isCommit) {
		_, _ = m.commit(t.ref) // The decision answers the waiters.
	}
}

func (m *Machine) abort(ref storewire.Ref) error {
	t, state, err := m.status(ref)
	switch state {
	case storewire.Committed:
		return storewire.ErrCannotAbort
	case storewire.Active, storewire.Voting:
		m.decide(t, storewire.Aborted)
	}
	return err
}

func (m *Machine) await(ref storewire.Ref) (storewire.Reply, error) {
	t, state, err := m.status(ref)
	if t != nil && (t.undecided() || len(t.participants) > 0) {
		return pending, nil
	}
	return storewire.Reply{Rest: &storewire.Rest{State: state}}, err
}

func (t *transaction) undecided() bool {
	return t.state == storewire.Active || t.state == storewire.Voting
}

func (m *Machine) decide(t *transaction, state storewire.State) {
	t.state = state
	m.dropLease(t)
	m.finishWork(m.works[t.ref.ID], state == storewire.Committed)
	m.progress(t)
}

// progress answers those who wait on a decided transaction, and settles it once all are told.
func (m *Machine) progress(t *transaction) {
	m.retryAll(t.waiters)
	if len(t.participants) > 0 {
		m.callCoordinator()
		return
	}
	delete(m.txns, t.ref.ID)
	m.settled.Grant(t.ref.ID, t.state, outcomeMemory, m.now)
}

func (t *transaction) excuse(done []uuid.UUID) {
	t.participants = slices.DeleteFunc(t.participants, func(p storewire.Participant) bool { return slices.Contains(done, p.ID) })
}

// countVotes logs the decision, unless an abort came first.
func (m *Machine) countVotes(o outcome) {
	if t := m.txns[o.ID]; t != nil && t.state == storewire.Voting {
		t.excuse(o.Done)
		m.decide(t, o.State)
	}
}

func (m *Machine) told(o outcome) {
	if t := m.txns[o.ID]; t != nil && !t.undecided() {
		t.excuse(o.Done)
		m.progress(t)
	}
}

// resolve is an operator's word. It finishes work that is in doubt, aborts an
// undecided transaction, or stops telling participants that are gone for good.
func (m *Machine) resolve(id uuid.UUID, state storewire.State) error {
	t, w := m.txns[id], m.works[id]
	commit := state == storewire.Committed
	switch {
	case !commit && state != storewire.Aborted:
		return fault.Invalidf("a transaction is resolved as %s or %s", storewire.Committed, storewire.Aborted)
	case t == nil && w == nil:
		return fault.Errorf(storewire.ErrUnknownTxn, "this store has no unfinished transaction %s", id)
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
		return storewire.ErrCannotCommit
	default:
		return storewire.ErrCannotAbort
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
