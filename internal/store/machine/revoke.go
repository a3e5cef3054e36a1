package machine

import (
	"cmp"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// holderUnder returns the holder that has the lease, or nil.
func (m *Machine) holderUnder(lease leasing.ID) *holder {
	held, _ := m.held.Peek(lease)
	h, _ := held.(*holder)
	return h
}

// namedHolder returns the holder of the lock that op names, if op's caller may interfere with it.
func (m *Machine) namedHolder(op *wire.Op) (*holder, error) {
	if err := cmp.Or(checkName("lock", op.Name), m.admitRequest(op)); err != nil {
		return nil, err
	}
	switch h := m.holderOf(op.Name); {
	case h == nil:
		return nil, fault.Errorf(wire.ErrNoMatch, "nobody holds the lock %s", op.Name)
	case op.After != 0 && op.After != h.token:
		return nil, fault.Errorf(wire.ErrNoMatch, "the lock %s has passed to %s", op.Name, h.who())
	case op.Locks.OwnOnly && op.Locks.Identity != h.Identity:
		return nil, fault.Errorf(fault.ErrDenied, "denied: %s is not held by %q, and the ACL does not let %[2]q admin %q", op.Name, op.Locks.Identity, "lock:"+op.Name)
	default:
		return h, nil
	}
}

// revoke leaves the holder what it has of its lease, since one that is cut off counts on that.
func (m *Machine) revoke(op *wire.Op) (wire.Reply, error) {
	h, err := m.namedHolder(op)
	if err != nil {
		return wire.Reply{}, err
	}
	h.RevokedBy = cmp.Or(h.RevokedBy, strings.Clone(op.Label), "another host")
	row := m.describeHolder(m.locks[op.Name])
	for _, l := range h.locks {
		m.retryAll(l.observers)
	}
	if h.Booked || op.Locks.Now {
		row.State, row.Until = wire.LockFree, timeOf(m.date(m.now))
		m.endLease(h.lease, cancelled)
	}
	return wire.Reply{Rest: &wire.Rest{Locks: []wire.LockInfo{row}}}, nil
}

func (m *Machine) awaitRevocation(op *wire.Op) (wire.Reply, error) {
	if h := m.holderOf(op.Name); h == nil || h.lease != op.Lease {
		return wire.Reply{}, leasing.ErrUnknownLease
	}
	return pending, m.revocation(op.Lease)
}

// revocation returns the error for the holder of a lease that has been revoked, and otherwise nil.
func (m *Machine) revocation(lease leasing.ID) error {
	if h := m.holderUnder(lease); h != nil && h.RevokedBy != "" {
		return wire.Revoked(h.RevokedBy)
	}
	return nil
}

func (m *Machine) book(op *wire.Op) (_ wire.Reply, err error) {
	h := m.holderUnder(op.Lease)
	if op.Name != "" {
		if h, err = m.namedHolder(op); err == nil && !h.Booked {
			err = fault.Invalidf("only a booking can be extended, and %s is held by %s for as long as that runs", op.Name, h.who())
		}
	}
	switch err = cmp.Or(err, m.revocation(op.Lease)); {
	case err != nil:
		return wire.Reply{}, err
	case op.Term < wire.MinTerm:
		return wire.Reply{}, fault.Invalidf("a booking of %v is too short: the least is %v", op.Term, wire.MinTerm)
	case h == nil || !m.held.Renew(h.lease, op.Term, m.now):
		return wire.Reply{}, leasing.ErrUnknownLease
	}
	h.Booked, m.reassign = true, true
	return m.describeGrant(h), nil
}

// renewal returns the term to give a lease that asks for term, or 0 to refuse it.
// A renewal that was still on its way must not cut a booking short.
func (m *Machine) renewal(lease leasing.ID, term time.Duration) time.Duration {
	switch h := m.holderUnder(lease); {
	case h != nil && h.RevokedBy != "":
		return 0
	case h != nil && h.Booked:
		_, state, _ := m.held.Get(lease, m.now)
		return max(term, state.Remaining)
	default:
		return term
	}
}
