package machine

import (
	"strings"
	"time"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// The causes that the store gives itself. They are part of the state.
const (
	causeExpired = "the worker died or lost touch with the store, and its claim ran out"
	causeNoRoom  = "the store was too full to keep the cause"
)

// failureOverhead is what the record of a failure counts for beyond its text.
const failureOverhead = 64

// A claim hides a tuple until it is acknowledged or its lease ends.
type claim struct {
	stored *storedTuple
	// attempts is how many failures move the tuple aside, or 0 for no limit.
	attempts int
	// From version 2:
	worker string
	since  int64
}

// claim returns the number of this attempt.
func (m *Machine) claim(s *session, op *wire.Op, st *storedTuple) uint64 {
	c := &claim{stored: st, attempts: op.Max}
	if m.version >= wire.Version2 {
		c.worker, c.since = wire.Clip(op.Label, wire.MaxName), m.date(m.now)
	}
	st.setHold(claimed)
	st.space.addClaim(c)
	st.space.record(st)
	m.held.Grant(op.Lease, c, op.Term, m.now)
	s.receipts = append(s.receipts, receipt{request: op.ID, lease: op.Lease})
	return uint64(st.failures) + 1
}

func (sp *space) addClaim(c *claim) {
	if sp.claims == nil {
		sp.claims = map[uint64]*claim{}
	}
	sp.claims[c.stored.serial] = c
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
	switch st := c.stored; {
	case why == expired: // The wait for its lease was delay enough.
		c.fail(m, causeExpired, 0)
	case st.gone() || st.lapsed():
		m.remove(st)
	default:
		m.restore(st)
	}
}

// fail runs a Fail operation.
func (m *Machine) fail(op *wire.Op) (wire.Reply, error) {
	h, _ := m.held.Peek(op.Lease)
	c, ok := h.(*claim)
	if !ok {
		return wire.Reply{}, m.release(op.Lease, expired)
	}
	m.held.Remove(op.Lease)
	return wire.Reply{Number: uint64(c.fail(m, op.Label, op.Delay))}, nil
}

// fail counts a failed attempt, and returns for how long the tuple is delayed.
func (c *claim) fail(m *Machine, cause string, backoff time.Duration) time.Duration {
	st := c.stored
	if st.gone() || st.lapsed() {
		m.remove(st)
		return 0
	}
	if st.failures++; m.version >= wire.Version2 && st.space.box == nil {
		m.setFailure(st, m.newFailure(st.failures, cause, c.worker))
	}
	switch {
	case c.attempts != 0 && st.space.box == nil && int(st.failures) >= c.attempts:
		m.move(st, st.space.name+wire.FailedSuffix, nil, st.failure())
		return 0
	case backoff <= 0:
		m.restore(st)
		return 0
	}
	delay := backoff
	for n := uint32(1); n < st.failures && delay < wire.MaxBackoff; n++ {
		delay = min(2*delay, wire.MaxBackoff)
	}
	m.delay(st, delay)
	return delay
}

// newFailure never refuses, since a full store must still take failures. It keeps less.
func (m *Machine) newFailure(number uint32, cause, worker string) *wire.FailedAttempt {
	if cause = wire.Clip(cause, wire.MaxCause); len(cause) > max(m.limits.bytes()-m.used(), len(causeExpired)) {
		cause = causeNoRoom
	}
	return &wire.FailedAttempt{Number: number, Cause: strings.Clone(cause), Worker: strings.Clone(worker), Date: m.date(m.now)}
}

// setFailure replaces the record of a tuple that is in its space. A record never changes, so snapshots can share it.
func (m *Machine) setFailure(st *storedTuple, failure *wire.FailedAttempt) {
	before := st.size()
	st.tie().failure = failure
	m.account(st.space, st.size()-before, 0)
}

func (st *storedTuple) failure() *wire.FailedAttempt {
	if st.ties == nil {
		return nil
	}
	return st.ties.failure
}
