package machine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

const (
	// replyBudget is the size past which a reply, an answer or a piece of the
	// outbox takes no more. Twice that and two tuples still fit in a frame.
	replyBudget = 512 << 10
	// maxOutbox is the size past which a session's events are dropped.
	maxOutbox = 16 << 20
)

// A session is one client's place in the store.
type session struct {
	id leasing.ID
	window
	waiters  map[uint64]*waiter
	receipts []receipt

	outbox     []wire.Reply
	outboxSize int
	heard      uint64         // replies that have left the outbox
	posted     wake.Broadcast // when the outbox grows, or the session ends
}

// A receipt is owed for something handed to a client, which may not have got it.
type receipt struct {
	request uint64
	// position is the reply's number in the outbox, or 0 if it was in an answer.
	position uint64
	batch    uint64         // the one that it was in the answer to, from version 2
	stored   []*storedTuple // what a take took
	work     *work          // the transaction that took them
	lease    leasing.ID     // a claim or a lock
}

func (m *Machine) applyBatch(b *batch) (wire.Answer, error) {
	s := m.sessions[b.Session]
	if s == nil {
		return m.openSession(b)
	}
	if !m.held.Renew(s.id, wire.SessionTerm, m.now) { // It has run out, and has yet to have its turn to end.
		m.endLease(s.id, expired)
		return m.openSession(b)
	}
	if m.version < wire.Version2 {
		b.Ahead = 0
	}
	if answer, err := s.repeat(b); err != nil {
		return wire.Answer{}, err
	} else if answer != nil {
		return *answer, nil
	}

	m.nextSerial() // so that a later session with this ID starts past this batch
	m.takeBack(s, b.Returns)
	asideErrs := m.setAside(s, b.Ops)
	m.confirm(s, b.Heard, b.Number-uint64(b.Ahead))
	m.settle()
	replies, size := make([]wire.Reply, len(b.Ops)), 0
	for i := range b.Ops {
		op := &b.Ops[i]
		m.sieve.op = i
		replies[i] = m.run(s, op, asideErrs[i])
		if size > replyBudget && (replies[i].Tuples != nil || replies[i].Rest != nil) {
			s.post(replies[i])
			replies[i] = wire.Reply{ID: op.ID, Pending: true}
		}
		size += replies[i].Size()
		m.settle()
	}
	s.remember(b, replies)
	for i := range s.receipts {
		if r := &s.receipts[i]; r.position == 0 && r.batch == 0 && m.version >= wire.Version2 {
			r.batch = b.Number
		}
	}
	if b.Close {
		m.endLease(s.id, cancelled)
	}
	return s.answer, nil
}

// openSession runs no operations, because an opening that is repeated after the
// session has ended cannot be told from a new one.
func (m *Machine) openSession(b *batch) (wire.Answer, error) {
	if b.Number != 0 {
		return wire.Answer{}, wire.ErrNoSession
	}
	if err := m.admitLease(b.Session); err != nil {
		return wire.Answer{}, err
	}
	s := &session{id: b.Session, waiters: map[uint64]*waiter{}}
	if s.answer.Next = m.nextSerial() + 1; m.version >= wire.Version2 {
		s.first = s.answer.Next
	}
	m.sessions[s.id] = s
	m.held.Grant(s.id, s, wire.SessionTerm, m.now)
	return s.answer, nil
}

// run attempts a new operation, and makes it a waiter if it cannot finish.
// Earlier is its error from an earlier stage of the batch.
func (m *Machine) run(s *session, op *wire.Op, earlier error) (reply wire.Reply) {
	err := cmp.Or(earlier, m.checkVersion(op))
	if err == nil {
		err = m.check(op)
	}
	if err == nil && needsLease(op) {
		err = m.admitLease(op.Lease)
	}
	if err == nil {
		reply, err = m.attempt(s, op)
	}
	if needsSearch := errors.Is(err, errNeedsSearch); needsSearch || err == nil && reply.Pending {
		reply, err = pending, m.addWaiter(s, op, needsSearch)
	}
	if err != nil {
		reply = wire.Failed(err)
	}
	reply.ID = op.ID
	return reply
}

// post adds a reply to the outbox.
func (s *session) post(reply wire.Reply) {
	s.outbox = append(s.outbox, reply)
	s.outboxSize += reply.Size()
	if last := len(s.receipts) - 1; last >= 0 && s.receipts[last].request == reply.ID {
		s.receipts[last].position = s.heard + uint64(len(s.outbox))
	}
	s.posted.Notify()
}

// confirm makes final the takes of the outbox up to heard, and of the answers before the first unanswered batch.
func (m *Machine) confirm(s *session, heard, unanswered uint64) {
	for ; s.heard < heard && len(s.outbox) > 0; s.heard++ {
		s.outboxSize -= s.outbox[0].Size()
		m.eventTuples.release(s.outbox[0])
		s.outbox[0], s.outbox = wire.Reply{}, s.outbox[1:]
	}
	m.dropReceipts(s, func(r receipt) bool {
		arrived := r.position <= s.heard && r.batch < unanswered
		if arrived && r.work == nil {
			for _, st := range r.stored {
				m.remove(st)
			}
		}
		return arrived
	})
}

// dropReceipts forgets the receipts that resolve has dealt with.
func (m *Machine) dropReceipts(s *session, resolve func(receipt) bool) {
	var confirmed []*work
	s.receipts = slices.DeleteFunc(s.receipts, func(r receipt) bool {
		resolved := resolve(r)
		if resolved && r.work != nil {
			if r.work.unconfirmed--; r.work.unconfirmed == 0 {
				confirmed = append(confirmed, r.work)
			}
		}
		return resolved
	})
	for _, w := range confirmed {
		m.resumeCommit(w)
	}
}

// takeBack undoes the operations whose callers gave up.
func (m *Machine) takeBack(s *session, requests []uint64) {
	if len(requests) == 0 {
		return
	}
	returned := map[uint64]bool{}
	for _, id := range requests {
		returned[id] = true
		if w := s.waiters[id]; w != nil {
			m.dropWaiter(w)
		}
	}
	m.dropReceipts(s, func(r receipt) bool {
		if returned[r.request] {
			m.undo(r)
		}
		return returned[r.request]
	})
}

func (m *Machine) undo(r receipt) {
	if r.stored == nil {
		m.endLease(r.lease, cancelled)
	}
	for _, st := range r.stored {
		if r.work == nil {
			m.restore(st)
		} else if !st.gone() && !r.work.frozen && st.taker() == r.work {
			st.untake()
			m.changed(st, wire.Visible)
		}
	}
}

// end returns what the client may never have got. Claims and locks have leases
// of their own. A transaction with such a take aborts, since the client could
// otherwise commit the loss of a tuple.
func (s *session) end(m *Machine, _ ending) {
	delete(m.sessions, s.id)
	for _, w := range sortedBy(s.waiters, (*waiter).rank) {
		m.dropWaiter(w)
	}
	for _, r := range s.receipts {
		switch {
		case r.work != nil:
			m.abandonWork(r.work)
		case r.stored != nil:
			m.undo(r)
		}
	}
	for _, reply := range s.outbox {
		m.eventTuples.release(reply)
	}
	s.posted.Notify()
}

// detach ends the waits of a client that is out of touch, so that nothing is
// handed to it. If it lives, it asks again.
func (m *Machine) detach(id leasing.ID) {
	s := m.sessions[id]
	if s == nil {
		return
	}
	for _, w := range sortedBy(s.waiters, (*waiter).rank) {
		if w.consumes() {
			m.failWaiter(w, wire.ErrAgain)
		}
	}
}

// OutboxAfter returns the replies that follow the first heard, or else a channel
// that closes when there may be some.
func (m *Machine) OutboxAfter(id leasing.ID, heard uint64) ([]wire.Reply, <-chan struct{}, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[id]
	if s == nil {
		return nil, nil, wire.ErrNoSession
	}
	if heard < s.heard || heard-s.heard > uint64(len(s.outbox)) {
		return nil, nil, fault.Invalidf("the outbox has no position %d", heard)
	}
	rest, n := s.outbox[heard-s.heard:], 0
	for size := 0; n < len(rest) && size < replyBudget; n++ {
		size += rest[n].Size()
	}
	if n == 0 {
		return nil, s.posted.Next(), nil
	}
	return slices.Clone(rest[:n]), nil, nil
}

// WaitingReads lists the kind, space and name of each wait of a session that detaching it would not end.
func (m *Machine) WaitingReads(id leasing.ID) (reads []wire.Op) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if s := m.sessions[id]; s != nil {
		for _, w := range s.waiters {
			if !w.consumes() {
				reads = append(reads, wire.Op{Kind: w.op.Kind, Space: w.op.Space, Name: w.op.Name})
			}
		}
	}
	return reads
}

// AwaitsHandover reports whether detaching the session would end any wait.
func (m *Machine) AwaitsHandover(id leasing.ID) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if s := m.sessions[id]; s != nil {
		for _, w := range s.waiters {
			if w.consumes() {
				return true
			}
		}
	}
	return false
}
