package machine

import (
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// A claim hides a tuple until it is acknowledged or its lease ends.
type claim struct {
	stored *storedTuple
	// attempts is how many failures move the tuple aside, or 0 for no limit.
	attempts int
}

// claim returns the number of this attempt.
func (m *Machine) claim(s *session, op *wire.Op, st *storedTuple) uint64 {
	st.setHold(claimed)
	st.space.record(st)
	m.held.Grant(op.Lease, &claim{stored: st, attempts: op.Max}, op.Term, m.now)
	s.receipts = append(s.receipts, receipt{request: op.ID, lease: op.Lease})
	return uint64(st.failures) + 1
}

// claimToAcknowledge returns nil for the zero ID.
func (m *Machine) claimToAcknowledge(id leasing.ID) (*claim, error) {
	if id == (leasing.ID{}) {
		return nil, nil
	}
	h, _, _ := m.held.Get(id, m.now)
	c, ok := h.(*claim)
	if !ok {
		return nil, wire.ErrClaimLost
	}
	return c, nil
}

func (c *claim) end(m *Machine, why ending) {
	st := c.stored
	if st.gone() || st.lapsed() {
		m.remove(st)
		return
	}
	if why == expired {
		st.failures++
	}
	if why == cancelled || c.attempts == 0 || st.space.box != nil || int(st.failures) < c.attempts {
		m.restore(st)
		return
	}
	m.moveToFailed(st, nil)
}
