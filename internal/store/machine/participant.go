package machine

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// A work is what one transaction has done in this store.
type work struct {
	ref    wire.Ref
	serial uint64 // also its crash count: a work that was lost and begun again has another
	term   time.Duration
	// foreign says that another store is the manager.
	foreign bool
	// frozen says that it takes no more operations: it is prepared, or over.
	frozen bool
	// unconfirmed counts its takes whose receipts are still owed. It cannot commit
	// with one, since that could remove a tuple that nobody got.
	unconfirmed int
	stored      []*storedTuple
	waiters     []*waiter
	spaces      map[string]bool // where its tuples are
	// outcome is set once it is over. A large one then takes several log entries to release its tuples.
	outcome wire.State
}

func (w *work) visit(space string) {
	if w.spaces == nil {
		w.spaces = map[string]bool{}
	}
	w.spaces[space] = true
}

// recountSpaces gives every member the same spaces, which snapshots of version 1 lack.
func (w *work) recountSpaces() {
	w.spaces = nil
	for _, st := range w.stored {
		if !st.gone() {
			w.visit(st.space.name)
		}
	}
}

func (w *work) rank() uint64 { return w.serial }

// foreignState is where the transaction stands as far as a participant knows.
func (w *work) foreignState() wire.State {
	if w.frozen {
		return wire.Prepared
	}
	return wire.Active
}

// activeWork returns nil for the zero ID, which means no transaction.
func (m *Machine) activeWork(id uuid.UUID) (*work, error) {
	if id == uuid.Nil {
		return nil, nil
	}
	w := m.works[id]
	if w == nil || w.frozen {
		return nil, wire.ErrNotActive
	}
	return w, nil
}

func (m *Machine) enlist(op *wire.Op) (reply wire.Reply, err error) {
	w := m.works[op.Ref.ID]
	if w == nil && op.Ref.Manager != m.id {
		if len(m.works) >= m.limits.Leases {
			return reply, fault.Limit("store leases", len(m.works)+1, m.limits.Leases)
		}
		w = &work{ref: *op.Ref, serial: m.nextSerial(), term: op.Term, foreign: true}
		m.works[w.ref.ID] = w
		m.TxnsChanged.Notify()
	}
	if w == nil || w.frozen {
		return reply, wire.ErrNotActive
	}
	return wire.Reply{Number: w.serial}, nil
}

// prepare votes. Everything that the work did is in the log already.
func (m *Machine) prepare(n wire.Notice) (wire.State, error) {
	w := m.works[n.Ref.ID]
	if w == nil || !w.foreign || w.serial != n.CrashCount {
		return wire.Aborted, nil
	}
	if w.unconfirmed > 0 && !w.frozen {
		return "", wire.ErrAgain
	}
	m.freeze(w)
	return wire.Prepared, nil
}

func (m *Machine) freeze(w *work) {
	w.frozen = true
	for _, waiter := range slices.Clone(w.waiters) {
		m.failWaiter(waiter, wire.ErrNotActive)
	}
}

// finishForeign follows the manager's decision. Work that never voted is no part
// of a commit, and the state Active gives up only on such work.
func (m *Machine) finishForeign(o Outcome) {
	if w := m.works[o.ID]; w != nil && w.foreign && (o.State != wire.Active || !w.frozen) {
		m.finishWork(w, w.frozen && o.State == wire.Committed)
	}
}

// abandonWork aborts w, unless it has promised to wait for a decision.
func (m *Machine) abandonWork(w *work) {
	switch {
	case w.frozen:
	case w.foreign:
		m.finishWork(w, false)
	default:
		m.decide(m.txns[w.ref.ID], wire.Aborted)
	}
}

// finishWork applies or undoes w, and releases its locks.
func (m *Machine) finishWork(w *work, commit bool) {
	m.freeze(w)
	delete(m.works, w.ref.ID)
	if w.outcome = wire.Aborted; commit {
		w.outcome = wire.Committed
	}
	m.effort.released += m.releaseTuples(w, m.quota(max(maxTidied-m.effort.released, leastTidied)))
	if len(w.stored) > 0 {
		m.ending = append(m.ending, w)
		m.unsettleAll(w, 1)
	}
}

// releaseTuples gives w's outcome to its tuples, up to about a weight, and returns the weight.
func (m *Machine) releaseTuples(w *work, most int) (weight int) {
	commit := w.outcome == wire.Committed
	for ; len(w.stored) > 0; w.stored = w.stored[1:] {
		st := w.stored[0]
		if !st.gone() {
			if weight >= most {
				return weight
			}
			weight += st.weight()
		}
		t := st.ties
		wrote, took, read := t.writer == w, t.taker == w, slices.Contains(t.readers, w)
		t.readers = without(t.readers, w)
		switch {
		case st.gone():
		case took && commit, wrote && (took || !commit):
			m.remove(st)
		case wrote:
			t.writer = nil
			m.changed(st, wire.Written)
		case took:
			st.untake()
			m.changed(st, wire.Visible)
		case read && len(t.readers) == 0:
			m.changed(st, wire.Available)
		case read:
			m.changed(st, 0) // The one reader left may be waiting to take it.
		}
	}
	w.stored = nil
	return weight
}
