package machine

import (
	"cmp"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

func tuplesOf(stored []*storedTuple) []tuple.Tuple {
	tuples := make([]tuple.Tuple, len(stored))
	for i, st := range stored {
		tuples[i] = st.tuple
	}
	return tuples
}

// retrieve attempts a read, a take or a claim.
func (m *Machine) retrieve(s *session, op *wire.Op) (wire.Reply, error) {
	w, err := m.activeWork(op.Txn)
	if err != nil {
		return wire.Reply{}, err
	}
	sp := m.spaces[op.Space]
	if !m.mayLook(op) || sp.isSearchedFor(op) {
		return wire.Reply{}, errNeedsSearch
	}
	if st := sp.front(op, w); st != nil {
		return m.hand(s, op, w, []*storedTuple{st}), nil
	}
	want := wantedBy(op, w)
	h := m.look(sp, want, false)
	if h.complete() && h.stored != nil {
		return m.hand(s, op, w, h.stored), nil
	}
	if h.complete() && op.Wait == wire.IfExists {
		h = m.look(sp, want.mayReturn(w), false)
	}
	switch {
	case !h.complete():
		return wire.Reply{}, errNeedsSearch
	case op.Wait == wire.Block || h.stored != nil:
		return pending, nil
	default:
		return wire.Reply{}, wire.ErrNoMatch
	}
}

// hand reads, takes or claims the tuples that were found for op.
func (m *Machine) hand(s *session, op *wire.Op, w *work, found []*storedTuple) wire.Reply {
	m.effort.handed += len(found)
	reply := wire.Reply{Tuples: tuplesOf(found)}
	switch op.Kind {
	case wire.Read:
		found[0].readLock(w)
	case wire.Claim:
		reply.Number = m.claim(s, op, found[0])
		if origin := found[0].origin(); origin != "" {
			reply.Rest = &wire.Rest{Label: origin}
		}
	default:
		m.take(w, found)
		s.receipts = append(s.receipts, receipt{request: op.ID, stored: found, work: w})
		if w != nil {
			w.unconfirmed++
			if left := m.remaining(found[0]); left > 0 {
				reply.Rest = &wire.Rest{Remaining: left}
			}
		}
	}
	return reply
}

func (m *Machine) take(w *work, stored []*storedTuple) {
	for _, st := range stored {
		if w == nil {
			st.setHold(taken)
		} else {
			st.enter(w).taker = w
		}
		m.hidden(st)
	}
}

// list returns a page of a listing that is logged, since it may take read locks.
// A page is short, or even empty, if that is all that one entry can find.
func (m *Machine) list(op *wire.Op) (wire.Reply, error) {
	w, err := m.activeWork(op.Txn)
	if err != nil {
		return wire.Reply{}, err
	}
	want, err := m.wantedInPage(op, w)
	if err != nil {
		return wire.Reply{}, err
	}
	if !m.mayLook(op) || m.bounded() && m.effort.handed >= maxHanded {
		return wire.Reply{}, wire.ErrAgain
	}
	h := m.look(m.spaces[op.Space], want, true)
	m.effort.handed += len(h.stored)
	for _, st := range h.stored {
		st.readLock(w)
	}
	return h.page(want), nil
}

// wantedInPage reads a listing's cursor. That is two serial numbers, so the
// store keeps nothing for it and any member can continue it.
func (m *Machine) wantedInPage(op *wire.Op, w *work) (wanted, error) {
	want := wanted{
		templates: op.Templates, after: op.After, through: cmp.Or(op.Through, m.serial), limit: max(op.Max, 1),
		usable: func(st *storedTuple) bool { return st.canRead(w) },
	}
	if want.through < m.epoch {
		return want, wire.ErrCursor
	}
	return want, nil
}

func (h *haul) page(want wanted) wire.Reply {
	reply := wire.Reply{Tuples: tuplesOf(h.stored), Rest: &wire.Rest{Through: want.through}}
	if h.full(want.limit) {
		reply.Number = h.stored[len(h.stored)-1].serial
	} else if !h.complete() {
		reply.Number = h.reached
	}
	return reply
}
