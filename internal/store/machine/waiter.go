package machine

import (
	"slices"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// A waiter is an operation that could not finish yet, or a subscription. It is
// part of the logged state, so it keeps its place through a failover.
type waiter struct {
	op      wire.Op
	session *session
	serial  uint64
	work    *work // of its transaction, if it has one

	queue *queue // if it waits on a space
	ended bool

	// Of a subscription:
	events   uint64
	dropping bool
	forward  *subscription // the mailbox that listens in place of a session
}

func (w *waiter) rank() uint64 { return w.serial }

// consumes reports whether what w waits for would be kept from others.
func (w *waiter) consumes() bool {
	return w.op.Kind == wire.Take || w.op.Kind == wire.Claim || w.op.Kind == wire.Lock || w.op.Kind == wire.Reserve
}

func (m *Machine) addWaiter(s *session, op *wire.Op, needsSearch bool) error {
	if s.waiters[op.ID] != nil {
		return fault.Invalidf("request %d is already waiting", op.ID)
	}
	if m.waiting >= m.limits.Waiters {
		return fault.Limit("store waiters", m.waiting+1, m.limits.Waiters)
	}
	op.Shared = op.Shared && m.version >= wire.Version2
	// A copy of its own, so that a long wait does not keep the whole batch in memory.
	encoded, err := op.Encode()
	if err != nil {
		return err
	}
	w := &waiter{session: s, serial: m.nextSerial()}
	if err := codec.Unmarshal(encoded, &w.op); err != nil {
		return err
	}
	m.park(w)
	if needsSearch && len(w.queue.waiters) == 1 {
		m.startSearch(w.queue, 0)
	}
	if needsLease(op) {
		m.held.Grant(op.Lease, w, op.Term, m.now)
	}
	return nil
}

// park puts w in line.
func (m *Machine) park(w *waiter) {
	m.waiting++
	w.session.waiters[w.op.ID] = w
	if line := m.line(w); line != nil {
		*line = append(*line, w)
		return
	}
	if w.work = m.works[w.op.Txn]; w.work != nil {
		w.work.waiters = append(w.work.waiters, w)
	}
	m.enqueue(m.space(w.op.Space), w)
}

// line returns the plain list that w waits in, or nil if it waits on a space.
func (m *Machine) line(w *waiter) *[]*waiter {
	switch w.op.Kind {
	case wire.Lock:
		return &m.lock(w.op.Name).queue
	case wire.Reserve:
		return &m.reservers
	case wire.Observe, wire.AwaitRevocation:
		return &m.lock(w.op.Name).observers
	case wire.Commit, wire.Await:
		return &m.txns[w.op.Ref.ID].waiters
	default:
		return nil
	}
}

// unpark takes w out of line, and leaves its lease alone.
func (m *Machine) unpark(w *waiter) {
	w.ended = true
	m.waiting--
	delete(w.session.waiters, w.op.ID)
	if line := m.line(w); line != nil {
		*line = leaveLine(*line, w)
		m.dropIfUnused(w.op.Name)
		m.reassign = m.reassign || w.op.Kind == wire.Reserve
		return
	}
	if w.work != nil {
		w.work.waiters = leaveLine(w.work.waiters, w)
	}
	m.dequeue(w)
}

func (m *Machine) dropWaiter(w *waiter) {
	m.unpark(w)
	if needsLease(&w.op) {
		m.held.Remove(w.op.Lease)
	}
}

func (m *Machine) failWaiter(w *waiter, err error) {
	m.dropWaiter(w)
	reply := wire.Failed(err)
	reply.ID = w.op.ID
	w.session.post(reply)
}

// end is for a claim or a lock whose lease ran out before it was granted.
func (w *waiter) end(m *Machine, _ ending) { m.failWaiter(w, wire.ErrAgain) }

// dropIfOverdue ends a wait whose lease has run out, but has yet to have its turn to end.
func (m *Machine) dropIfOverdue(w *waiter) bool {
	if _, _, lasts := m.held.Get(w.op.Lease, m.now); lasts || !needsLease(&w.op) {
		return false
	}
	w.end(m, expired)
	return true
}

func (m *Machine) finishWait(w *waiter, reply wire.Reply) {
	m.unpark(w)
	reply.ID = w.op.ID
	w.session.post(reply)
}

// retry attempts w's operation again, and reports whether its wait is over.
func (m *Machine) retry(w *waiter) bool {
	if w.ended {
		return true
	}
	reply, err := m.attempt(w.session, &w.op)
	switch {
	case err != nil:
		m.failWaiter(w, err)
	case !reply.Pending:
		m.finishWait(w, reply)
	}
	return w.ended
}

func (m *Machine) retryAll(waiters []*waiter) {
	for _, w := range slices.Clone(waiters) {
		m.retry(w)
	}
}
