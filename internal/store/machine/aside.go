package machine

import (
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// move makes st a new tuple of another space, without its lease. That needs no
// room. Under w, which has taken st, the move is part of the transaction.
func (m *Machine) move(st *storedTuple, to string, w *work, failure *wire.FailedAttempt) {
	if w == nil || st.ties.writer == w { // No abort can bring it back.
		m.remove(st)
	}
	moved := m.addTuple(m.space(to), st.tuple)
	if failure != nil {
		m.setFailure(moved, failure)
	}
	if w != nil {
		moved.enter(w).writer = w
	}
	m.changed(moved, wire.Written)
}

// setAside runs the SetAside operations of a batch, which must come before the
// receipts that the batch also carries. It returns their errors, by place in the batch.
func (m *Machine) setAside(s *session, ops []wire.Op) (errs map[int]error) {
	for i := range ops {
		if op := &ops[i]; op.Kind == wire.SetAside && m.checkVersion(op) == nil {
			if errs == nil {
				errs = map[int]error{}
			}
			errs[i] = m.setAsideFrom(s, op)
		}
	}
	return errs
}

func (m *Machine) setAsideFrom(s *session, op *wire.Op) error {
	i := slices.IndexFunc(s.receipts, func(r receipt) bool { return r.request == op.After && r.stored != nil })
	if i < 0 {
		return fault.Invalidf("request %d is not a take that awaits its receipt", op.After)
	}
	r := &s.receipts[i]
	if r.work != nil && r.work.frozen {
		return wire.ErrNotActive
	}
	causes := map[int]string{}
	for i, place := range op.Misfits {
		if place < 0 || place >= len(r.stored) {
			return fault.Invalidf("request %d took no tuple %d", op.After, place)
		}
		if st := r.stored[place]; !st.gone() && st.space.box != nil {
			return fault.Invalidf("a mailbox has no space of failures")
		} else if op.Space != "" && st.space.name != op.Space+wire.FailedSuffix {
			return fault.Invalidf("request %d did not take from the failures of %.64q", op.After, op.Space)
		}
		if causes[place] = ""; i < len(op.Causes) {
			causes[place] = op.Causes[i]
		}
	}
	var kept []*storedTuple
	for place, st := range r.stored {
		switch cause, misfit := causes[place]; {
		case !misfit:
			kept = append(kept, st)
		case st.gone():
		case op.Space != "":
			m.move(st, op.Space, r.work, nil)
		default:
			m.move(st, st.space.name+wire.FailedSuffix, r.work, m.newFailure(st.failures+1, cause, wire.Clip(op.Label, wire.MaxName)))
		}
	}
	r.stored = kept // so that nothing is set aside twice
	return nil
}
