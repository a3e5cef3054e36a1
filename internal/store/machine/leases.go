package machine

import (
	"cmp"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// A holding is what a renewed lease keeps: a session, a waiter, a claim, a lock,
// a transaction or a mailbox.
type holding interface {
	// end is called once the lease has left the table.
	end(m *Machine, why ending)
}

// ending tells a holder that let go from one that failed.
type ending bool

const (
	cancelled ending = false
	expired   ending = true
)

// admitLease checks that a new lease may be granted under id.
func (m *Machine) admitLease(id leasing.ID) error {
	if _, taken := m.held.Peek(id); taken || id == (leasing.ID{}) {
		return fault.Invalidf("the lease ID is in use")
	}
	return atMost("store leases", m.held.Len()+1, m.limits.Leases)
}

// renew answers as a [leasing.Grantor] does: the term, 0 for an unknown lease, or -1 for a bad term.
func (m *Machine) renew(l leasing.Lease) time.Duration {
	if l.Term < leasing.Any {
		return -1
	}
	term := cmp.Or(max(l.Term, 0), leasing.DefaultTerm)
	if term = m.renewal(l.ID, term); term == 0 || m.held.Renew(l.ID, term, m.now) {
		return term
	}
	if st, ok := m.tupleLeases.Peek(l.ID); ok && !st.gone() && m.tupleLeases.Renew(l.ID, term, m.now) {
		st.ties.leaseEnds = lease.After(m.now, term)
		return term
	}
	return 0
}

// remaining returns what is left of st's lease, which is 0 only if it has none.
func (m *Machine) remaining(st *storedTuple) time.Duration {
	if st.ties == nil || st.ties.leaseRef == 0 {
		return 0
	}
	_, state, _ := m.tupleLeases.Get(st.ties.lease, m.now)
	return max(state.Remaining, 1)
}

// endLease reports whether there was such a lease.
func (m *Machine) endLease(id leasing.ID, why ending) bool {
	if h, ok := m.held.Remove(id); ok {
		h.end(m, why)
		return true
	}
	st, ok := m.tupleLeases.Remove(id)
	if !ok || st.gone() {
		return false
	}
	m.remove(st)
	return true
}

func (m *Machine) release(id leasing.ID, why ending) error {
	if !m.endLease(id, why) {
		return leasing.ErrUnknownLease
	}
	return nil
}

// needsLease reports whether op starts a lease.
func needsLease(op *wire.Op) bool {
	return op.Kind == wire.Claim || op.Kind == wire.Lock || op.Kind == wire.Reserve || op.Kind == wire.Begin || op.Kind == wire.Create
}
