package machine

import "github.com/djinn/djinn/internal/store/wire"

// offer wakes the waiters that the tuples concern: all readers, then takers in
// the order they came, then those who waited only to learn whether a tuple would return.
//
// No other tuple can suit a queue that has no search, so there is none to look for.
func (m *Machine) offer(stored []*storedTuple) {
	stored = oldestFirst(stored)
	for _, st := range stored {
		if !st.exposed() {
			continue
		}
		if m.unsettled[st.space.name] > 0 {
			// Older matches may be yet to come, and nobody may see a part of a commit.
			for _, q := range append(st.space.readers.matching(st), st.space.takers.matching(st)...) {
				m.startSearch(q, 0)
			}
		}
		for _, q := range st.space.readers.matching(st) {
			m.serve(q, []*storedTuple{st}, false)
		}
	}
	for i, st := range stored {
		for st.exposed() {
			w := st.space.takers.firstTaker(st)
			if w == nil {
				break
			}
			m.answer(w, batchFor(w, stored[i:]))
		}
	}
	for _, st := range stored {
		if !st.gone() {
			for _, q := range st.space.searchers.matching(st) {
				q.notice(st)
			}
		}
	}
	m.reviewUndecided(stored)
}

// batchFor returns what w takes of the tuples, of which the first suits it.
func batchFor(w *waiter, stored []*storedTuple) []*storedTuple {
	var h haul
	limit, passed := limitOf(&w.op), 0
	for more, i := h.add(stored[0], limit), 1; more && i < len(stored) && passed < mostSteps/testSteps; i++ {
		if st := stored[i]; st.space == stored[0].space && st.canTake(w.work) && matchesAny(w.op.Templates, st.tuple) {
			more = h.add(st, limit)
		} else {
			passed++
		}
	}
	return h.stored
}

// reviewUndecided looks again for the queues that may have lost the last tuple worth waiting for.
func (m *Machine) reviewUndecided(stored []*storedTuple) {
	var reviewed map[*queue]bool
	for _, st := range stored {
		if st.exposed() {
			continue
		}
		for _, q := range st.space.undecided.matching(st) {
			if reviewed == nil {
				reviewed = map[*queue]bool{}
			}
			if !reviewed[q] && !q.waitsFor(st) {
				reviewed[q] = true
				m.review(q, 0)
			}
		}
	}
}

// serve answers the waiters of q in turn from matches that are oldest first, while there are any that they may have.
// If there may be more matches, only the first waiter makes do with fewer than it asked for.
func (m *Machine) serve(q *queue, matches []*storedTuple, more bool) {
	for first := true; len(q.waiters) > 0; first = false {
		want := q.wanted()
		for len(matches) > 0 && !want.usable(matches[0]) {
			matches = matches[1:]
		}
		if len(matches) == 0 {
			return
		}
		var h haul
		for _, st := range matches {
			if want.usable(st) && !h.add(st, want.limit) {
				break
			}
		}
		if more && !first && !h.full(want.limit) {
			return
		}
		m.answer(q.first(), h.stored)
	}
}

// answer ends w's wait with the tuples, unless its own time is up.
func (m *Machine) answer(w *waiter, stored []*storedTuple) {
	if !m.dropIfOverdue(w) {
		m.finishWait(w, m.hand(w.session, &w.op, w.work, stored))
	}
}

// offerToRetry is offer as version 1 has it, in which each waiter searches its whole space again.
func (m *Machine) offerToRetry(stored []*storedTuple) {
	for _, st := range stored {
		if st.exposed() {
			m.retryAll(waitersOf(st.space.readers.matching(st)))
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
			m.retryAll(waitersOf(st.space.undecided.matching(st)))
		}
	}
}

// changed follows up a transition of st. Level 0 is one that makes no event.
func (m *Machine) changed(st *storedTuple, level wire.Level) {
	st.space.record(st)
	if st.space.reading+st.space.taking > 0 {
		m.touched = append(m.touched, st)
	}
	if level == 0 {
		return
	}
	n := notice{tuple: st.tuple}
	for _, w := range waitersOf(st.space.subscribers.matching(st)) {
		switch {
		case level < w.op.Level || !st.canRead(w.work):
		case w.forward != nil:
			m.forward(w.forward, st.tuple)
		default:
			m.emit(&n, w)
		}
	}
}

// hidden follows up a tuple that has left view, perhaps for good.
func (m *Machine) hidden(st *storedTuple) {
	st.space.record(st)
	if st.space.undecided.Len() > 0 {
		m.touched = append(m.touched, st)
	}
}
