package machine

import (
	"cmp"
	"slices"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// A queue is the waiters of a space that ask for the same thing, so that a tuple is
// tested once for them all. Unless it has a search, nothing that they may have matches.
type queue struct {
	key     codec.Raw
	space   *space
	waiters []*waiter // oldest first
	search  *search

	filings map[*interest]index.Filing
}

func (q *queue) first() *waiter { return q.waiters[0] }
func (q *queue) rank() uint64   { return q.first().serial }

// wanted returns what the first waiter asks for.
func (q *queue) wanted() wanted { return wantedBy(&q.first().op, q.first().work) }

func (q *queue) matches(t tuple.Tuple) bool { return matchesAny(q.first().op.Templates, t) }

// waitsFor reports whether the queue waits only while a match may return, and st is one that may.
func (q *queue) waitsFor(st *storedTuple) bool {
	return q.first().op.Wait == wire.IfExists && !st.gone() && st.mayReturn(q.first().work)
}

// queueKey is the same for operations on a space that the same tuples would answer.
func queueKey(op *wire.Op) codec.Raw {
	same := wire.Op{Kind: op.Kind, Templates: op.Templates, Wait: op.Wait, Txn: op.Txn}
	if same.Kind == wire.Claim {
		same.Kind = wire.Take
	}
	key, _ := same.Encode() // Its templates were decoded, so they encode.
	return key
}

// enqueue puts w last in its queue.
func (m *Machine) enqueue(sp *space, w *waiter) {
	key := queueKey(&w.op)
	q := sp.queues[key]
	if q == nil {
		if sp.queues == nil {
			sp.queues = map[codec.Raw]*queue{}
		}
		q = &queue{key: key, space: sp, filings: map[*interest]index.Filing{}}
		sp.queues[key] = q
	}
	w.queue, q.waiters = q, addToLine(q.waiters, w)
	if len(q.waiters) == 1 {
		q.file()
		m.countUnindexed(&w.op, 1)
		m.sieve.note(q)
	}
	sp.count(w, 1)
}

func (m *Machine) dequeue(w *waiter) {
	q := w.queue
	q.space.count(w, -1)
	if q.waiters = leaveLine(q.waiters, w); len(q.waiters) > 0 {
		return
	}
	m.dropSearch(q)
	q.unfile()
	m.countUnindexed(&w.op, -1)
	delete(q.space.queues, q.key)
	m.mayBeEmpty(q.space)
}

func (sp *space) count(w *waiter, change int) {
	switch w.op.Kind {
	case wire.Read:
		sp.reading += change
	case wire.Take, wire.Claim:
		sp.taking += change
	}
}

// file puts q in the interests that its state calls for.
func (q *queue) file() {
	q.unfile()
	op, sp := &q.first().op, q.space
	in := &sp.takers
	switch {
	case q.search != nil:
		in = &sp.searchers
	case op.Kind == wire.Subscribe:
		in = &sp.subscribers
	case op.Kind == wire.WatchRegisters:
		in = &sp.watchers
	case op.Kind == wire.Read:
		in = &sp.readers
	}
	q.filings[in] = in.Add(q, op.Templates)
	if op.Wait == wire.IfExists && op.Kind != wire.Subscribe && q.search == nil {
		q.filings[&sp.undecided] = sp.undecided.Add(q, op.Templates)
	}
}

func (q *queue) unfile() {
	for in, filing := range q.filings {
		in.Remove(filing)
	}
	clear(q.filings)
}

// addToLine and leaveLine keep a list of waiters oldest first.
func addToLine(line []*waiter, w *waiter) []*waiter {
	i, _ := slices.BinarySearchFunc(line, w, compareWaiters)
	return slices.Insert(line, i, w)
}

func leaveLine(line []*waiter, w *waiter) []*waiter {
	switch i, found := slices.BinarySearchFunc(line, w, compareWaiters); {
	case !found:
		return line
	case i <= len(line)/2: // The shorter side moves.
		copy(line[1:], line[:i])
		line[0] = nil
		return line[1:]
	default:
		return slices.Delete(line, i, i+1)
	}
}

func compareWaiters(a, b *waiter) int { return cmp.Compare(a.serial, b.serial) }

// An interest finds the queues that a tuple may concern.
type interest struct{ index.Templates[*queue] }

// interests returns those among which each of sp's queues is filed once.
func (sp *space) interests() []*interest {
	return []*interest{&sp.readers, &sp.takers, &sp.subscribers, &sp.searchers, &sp.watchers}
}

// matching returns the queues whose templates match st, oldest first.
func (in *interest) matching(st *storedTuple) (found []*queue) {
	in.visit(st, func(q *queue) {
		if q.matches(st.tuple) {
			found = append(found, q)
		}
	})
	return slices.Compact(byRank(found))
}

func byRank(queues []*queue) []*queue {
	slices.SortFunc(queues, func(a, b *queue) int { return cmp.Compare(a.rank(), b.rank()) })
	return queues
}

// waitersOf returns a copy of the queues' waiters, oldest first.
func waitersOf(queues []*queue) (all []*waiter) {
	for _, q := range queues {
		all = append(all, q.waiters...)
	}
	slices.SortFunc(all, compareWaiters)
	return all
}

// firstTaker returns the oldest waiter that matches st and may take it.
func (in *interest) firstTaker(st *storedTuple) (first *waiter) {
	in.visit(st, func(q *queue) {
		if w := q.first(); (first == nil || w.serial < first.serial) && st.canTake(w.work) && q.matches(st.tuple) {
			first = w
		}
	})
	return first
}
