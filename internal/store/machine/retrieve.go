package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// candidates yields, oldest first, the entries after a ref that may match t. Sp may be nil.
func (sp *space) candidates(after index.Ref, t tuple.Template) iter.Seq2[index.Ref, *entry] {
	return func(yield func(index.Ref, *entry) bool) {
		if sp != nil {
			sp.entries.After(after, index.AppendTemplateTerms(make([]index.Term, 0, 8), t))(yield)
		}
	}
}

// find returns the oldest entries after a ref that are usable and match a
// template: at most limit, and no more than one reply can carry.
func (sp *space) find(after index.Ref, templates []tuple.Template, limit int, usable func(*entry) bool) (found []*entry) {
	for _, t := range templates {
		count, size := 0, 0
		for _, e := range sp.candidates(after, t) {
			if !usable(e) || !t.Matches(e.tuple) {
				continue
			}
			found = append(found, e)
			if count, size = count+1, size+e.size(); count == limit || size > replyBudget {
				break
			}
		}
	}
	if len(templates) == 1 {
		return found
	}
	slices.SortFunc(found, func(a, b *entry) int { return cmp.Compare(a.serial, b.serial) })
	found = slices.Compact(found)
	size := 0
	for i, e := range found {
		if size += e.size(); i+1 == limit || size > replyBudget {
			return found[:i+1]
		}
	}
	return found
}

func tuplesOf(entries []*entry) []tuple.Tuple {
	tuples := make([]tuple.Tuple, len(entries))
	for i, e := range entries {
		tuples[i] = e.tuple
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
	found := sp.find(0, op.Templates, limit, func(e *entry) bool {
		return e.canTake(w) || op.Kind == wire.Read && e.canRead(w)
	})
	if len(found) == 0 {
		mayReturn := func(e *entry) bool { return e.mayReturn(w) }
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
		s.receipts = append(s.receipts, receipt{request: op.ID, entries: found, work: w})
		if w != nil {
			w.unconfirmed++
			if _, left, ok := m.perishable.Get(found[0].ties.lease, m.now); ok {
				reply.Rest = &wire.Rest{Remaining: left.Remaining}
			}
		}
	}
	return reply, nil
}

func (m *Machine) take(w *work, entries []*entry) {
	for _, e := range entries {
		if w == nil {
			e.setHold(taken)
		} else {
			e.enter(w).taker = w
		}
		m.hidden(e)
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
	found := sp.find(sp.refAt(op.After), op.Templates, limit, func(e *entry) bool {
		return e.serial <= through && e.canRead(w)
	})
	size := 0
	for _, e := range found {
		e.readLock(w)
		size += e.size()
	}
	if len(found) == limit || size > replyBudget {
		reply.Number = found[len(found)-1].serial
	}
	reply.Tuples, reply.Rest = tuplesOf(found), &wire.Rest{Through: through}
	return reply, nil
}

// refAt returns a ref that the entries with higher serial numbers come after.
// Refs differ between members, but rise with serial numbers on all.
func (sp *space) refAt(serial uint64) index.Ref {
	if sp == nil || serial == 0 {
		return 0
	}
	low, high := index.Ref(0), sp.lastRef
	for low < high {
		middle, beyond := low+(high-low)/2, true
		for _, e := range sp.entries.After(middle, nil) {
			beyond = e.serial > serial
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
		for _, e := range sp.candidates(0, t) {
			if e.canRead(nil) && t.Matches(e.tuple) && !matchesAny(op.Templates[:i], e.tuple) {
				n++
			}
		}
	}
	return n
}
