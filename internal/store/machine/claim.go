package machine

import (
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// A claim hides an entry until it is acknowledged or its lease ends.
type claim struct {
	entry *entry
	// attempts is how many failures move the entry aside, or 0 for no limit.
	attempts int
}

// claim returns the number of this attempt.
func (m *Machine) claim(s *session, op *wire.Op, e *entry) uint64 {
	e.setHold(claimed)
	m.held.Grant(op.Lease, &claim{entry: e, attempts: op.Max}, op.Term, m.now)
	s.receipts = append(s.receipts, receipt{request: op.ID, lease: op.Lease})
	return uint64(e.failures) + 1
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
	e := c.entry
	if e.gone {
		return
	}
	if why == expired {
		e.failures++
	}
	if why == cancelled || c.attempts == 0 || e.space.box != nil || int(e.failures) < c.attempts {
		m.restore(e)
		return
	}
	m.remove(e)
	m.changed(m.newEntry(m.space(e.space.name+wire.FailedSuffix), e.tuple), wire.Written)
}
