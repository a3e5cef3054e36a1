package machine

import (
	"cmp"
	"slices"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// A waiter is an operation that could not finish yet, or a subscription. It is
// part of the logged state, so it keeps its place through a failover.
type waiter struct {
	op      wire.Op
	session *session
	serial  uint64
	work    *work // of its transaction, if it has one

	keys  []index.Term
	refs  [2]index.Ref // in its space's interests
	ended bool

	// Of a subscription:
	events   uint64
	dropping bool
	forward  *subscription // the mailbox that listens in place of a session
}

func (w *waiter) rank() uint64 { return w.serial }

// consumes reports whether what w waits for would be kept from others.
func (w *waiter) consumes() bool {
	return w.op.Kind == wire.Take || w.op.Kind == wire.Claim || w.op.Kind == wire.Lock
}

func (m *Machine) addWaiter(s *session, op *wire.Op) error {
	if s.waiters[op.ID] != nil {
		return fault.Invalidf("request %d is already waiting", op.ID)
	}
	if m.waiting >= m.limits.Waiters {
		return fault.Limit("store waiters", m.waiting+1, m.limits.Waiters)
	}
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
	w.keys = keysOf(w.op.Templates)
	for i, in := range m.space(w.op.Space).interestsOf(w) {
		w.refs[i] = in.Add(w, w.keys)
	}
}

// line returns the plain list that w waits in, or nil if it waits on a space.
func (m *Machine) line(w *waiter) *[]*waiter {
	switch w.op.Kind {
	case wire.Lock:
		return &m.lock(w.op.Name).queue
	case wire.Observe:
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
		*line = without(*line, w)
		m.dropIfUnused(w.op.Name)
		return
	}
	if w.work != nil {
		w.work.waiters = without(w.work.waiters, w)
	}
	sp := m.space(w.op.Space)
	for i, in := range sp.interestsOf(w) {
		in.Remove(w.refs[i], w.keys)
	}
	m.mayBeEmpty(sp)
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
		m.unpark(w)
		reply.ID = w.op.ID
		w.session.post(reply)
	}
	return w.ended
}

func (m *Machine) retryAll(waiters []*waiter) {
	for _, w := range slices.Clone(waiters) {
		m.retry(w)
	}
}

// An interest finds the waiters that a tuple may concern. Each is filed under one
// term per template, so the cost follows the tuple's terms, not the number of waiters.
type interest struct{ index.Index[*waiter] }

// anyTuple is the key of a template that has no term.
const anyTuple index.Term = 0

// keysOf picks the last term of each template: an equality if it has one, else its type.
func keysOf(templates []tuple.Template) []index.Term {
	keys := make([]index.Term, len(templates))
	for i, t := range templates {
		terms := index.AppendTemplateTerms([]index.Term{anyTuple}, t)
		keys[i] = terms[len(terms)-1]
	}
	return keys
}

func (in *interest) each(t tuple.Tuple, visit func(*waiter) (more bool)) {
	if in.Len() == 0 {
		return
	}
	terms := index.AppendTerms(append(make([]index.Term, 0, 16), anyTuple), t)
	for i := range terms {
		for w := range in.Candidates(terms[i : i+1]) {
			if matchesAny(w.op.Templates, t) && !visit(w) {
				break
			}
		}
	}
}

// matching returns the waiters whose templates match t, oldest first.
func (in *interest) matching(t tuple.Tuple) (found []*waiter) {
	in.each(t, func(w *waiter) bool {
		found = append(found, w)
		return true
	})
	slices.SortFunc(found, func(a, b *waiter) int { return cmp.Compare(a.serial, b.serial) })
	return slices.Compact(found)
}

// firstTaker returns the oldest waiter that matches st and may take it.
func (in *interest) firstTaker(st *storedTuple) (first *waiter) {
	in.each(st.tuple, func(w *waiter) bool {
		if !st.canTake(w.work) {
			return true
		}
		if first == nil || w.serial < first.serial {
			first = w
		}
		return false
	})
	return first
}

func matchesAny(templates []tuple.Template, t tuple.Tuple) bool {
	for i := range templates {
		if templates[i].Matches(t) {
			return true
		}
	}
	return false
}

// offer wakes the waiters that the tuples concern: all readers, then takers in
// the order they came, then those who waited only to learn whether a tuple would return.
func (m *Machine) offer(stored []*storedTuple) {
	for _, st := range stored {
		if st.exposed() {
			m.retryAll(st.space.readers.matching(st.tuple))
		}
	}
	for _, st := range stored {
		for st.exposed() {
			if w := st.space.takers.firstTaker(st); w == nil || !m.retry(w) {
				break
			}
		}
	}
	for _, st := range stored {
		if !st.exposed() {
			m.retryAll(st.space.undecided.matching(st.tuple))
		}
	}
}

// changed follows up a transition of st. Level 0 is one that makes no event.
func (m *Machine) changed(st *storedTuple, level wire.Level) {
	if st.space.readers.Len()+st.space.takers.Len() > 0 {
		m.touched = append(m.touched, st)
	}
	if level == 0 {
		return
	}
	for _, w := range st.space.subscribers.matching(st.tuple) {
		switch {
		case level < w.op.Level || !st.canRead(w.work):
		case w.forward != nil:
			m.forward(w.forward, st.tuple)
		default:
			w.emit(st.tuple)
		}
	}
}

// emit posts an event, or one notice of a gap while the client is too far behind.
func (w *waiter) emit(t tuple.Tuple) {
	w.events++
	event := wire.Reply{ID: w.op.ID, Event: true, Number: w.events}
	full := w.session.outboxSize > maxOutbox
	if !full {
		event.Tuples = []tuple.Tuple{t}
	}
	if !full || !w.dropping {
		w.session.post(event)
	}
	w.dropping = full
}
