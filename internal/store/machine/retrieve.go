package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// candidates yields, oldest first, the tuples after a ref that may match t. Sp may be nil.
func (sp *space) candidates(after index.Ref, t tuple.Template) iter.Seq2[index.Ref, *storedTuple] {
	return func(yield func(index.Ref, *storedTuple) bool) {
		if sp != nil {
			sp.stored.After(after, index.AppendTemplateTerms(make([]index.Term, 0, 8), t))(yield)
		}
	}
}

// find returns the oldest tuples after a ref that are usable and match a
// template: at most limit, and no more than one reply can carry.
func (sp *space) find(after index.Ref, templates []tuple.Template, limit int, usable func(*storedTuple) bool) (found []*storedTuple) {
	for _, t := range templates {
		count, size := 0, 0
		for _, st := range sp.candidates(after, t) {
			if !usable(st) || !t.Matches(st.tuple) {
				continue
			}
			found = append(found, st)
			if count, size = count+1, size+st.size(); count == limit || size > replyBudget {
				break
			}
		}
	}
	if len(templates) == 1 {
		return found
	}
	slices.SortFunc(found, func(a, b *storedTuple) int { return cmp.Compare(a.serial, b.serial) })
	found = slices.Compact(found)
	size := 0
	for i, st := range found {
		if size += st.size(); i+1 == limit || size > replyBudget {
			return found[:i+1]
		}
	}
	return found
}

func tuplesOf(stored []*storedTuple) []tuple.Tuple {
	tuples := make([]tuple.Tuple, len(stored))
	for i, st := range stored {
		tuples[i] = st.tuple
	}
	return tuples
}

// retrieve attempts a read, a take or a claim. A read outside a transaction
// changes nothing and needs no session.
func (m *Machine) retrieve(s *session, op *wire.Op) (wire.Reply, error) {
	w, err := m.activeWork(op.Txn)
	if err != nil {
		return wire.Reply{}, err
	}
	sp, limit := m.spaces[op.Space], 1
	if op.Kind == wire.Take {
		limit = max(op.Max, 1)
	}
	found := sp.find(0, op.Templates, limit, func(st *storedTuple) bool {
		return st.canTake(w) || op.Kind == wire.Read && st.canRead(w)
	})
	if len(found) == 0 {
		mayReturn := func(st *storedTuple) bool { return st.mayReturn(w) }
		if op.Wait == wire.Block || op.Wait == wire.IfExists && sp.find(0, op.Templates, 1, mayReturn) != nil {
			return pending, nil
		}
		return wire.Reply{}, wire.ErrNoMatch
	}

	reply := wire.Reply{Tuples: tuplesOf(found)}
	switch op.Kind {
	case wire.Read:
		found[0].readLock(w)
	case wire.Claim:
		reply.Number = m.claim(s, op, found[0])
		if origin := found[0].origin(); origin != "" {
			reply.Rest = &wire.Rest{Label: origin}
		}
	default:
		m.take(w, found)
		s.receipts = append(s.receipts, receipt{request: op.ID, stored: found, work: w})
		if w != nil {
			w.unconfirmed++
			if _, left, ok := m.tupleLeases.Get(found[0].ties.lease, m.now); ok {
				reply.Rest = &wire.Rest{Remaining: left.Remaining}
			}
		}
	}
	return reply, nil
}

func (m *Machine) take(w *work, stored []*storedTuple) {
	for _, st := range stored {
		if w == nil {
			st.setHold(taken)
		} else {
			st.enter(w).taker = w
		}
		m.hidden(st)
	}
}

// scan returns one page of a listing. The cursor is two serial numbers, so the
// store keeps nothing for it and any member can continue it.
func (m *Machine) scan(op *wire.Op) (reply wire.Reply, err error) {
	w, err := m.activeWork(op.Txn)
	if err != nil {
		return reply, err
	}
	through := cmp.Or(op.Through, m.serial)
	if through < m.epoch {
		return reply, wire.ErrCursor
	}
	sp, limit := m.spaces[op.Space], max(op.Max, 1)
	found := sp.find(sp.refAt(op.After), op.Templates, limit, func(st *storedTuple) bool {
		return st.serial <= through && st.canRead(w)
	})
	size := 0
	for _, st := range found {
		st.readLock(w)
		size += st.size()
	}
	if len(found) == limit || size > replyBudget {
		reply.Number = found[len(found)-1].serial
	}
	reply.Tuples, reply.Rest = tuplesOf(found), &wire.Rest{Through: through}
	return reply, nil
}

// refAt returns a ref that the tuples with higher serial numbers come after.
// Refs differ between members, but rise with serial numbers on all.
func (sp *space) refAt(serial uint64) index.Ref {
	if sp == nil || serial == 0 {
		return 0
	}
	low, high := index.Ref(0), sp.lastRef
	for low < high {
		middle, beyond := low+(high-low)/2, true
		for _, st := range sp.stored.After(middle, nil) {
			beyond = st.serial > serial
			break
		}
		if beyond {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

func (m *Machine) count(op *wire.Op) (n uint64) {
	sp, first := m.spaces[op.Space], op.Templates[0]
	if sp != nil && len(m.works) == 0 && first.Type() == "" && len(first.Conditions()) == 0 {
		return uint64(sp.holds[free])
	}
	for i, t := range op.Templates {
		for _, st := range sp.candidates(0, t) {
			if st.canRead(nil) && t.Matches(st.tuple) && !matchesAny(op.Templates[:i], st.tuple) {
				n++
			}
		}
	}
	return n
}
