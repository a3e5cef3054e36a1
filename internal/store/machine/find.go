package machine

import (
	"cmp"
	"math"
	"slices"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// endless is past every serial number.
const endless = math.MaxUint64

// A wanted says which tuples of a space to find.
type wanted struct {
	templates []tuple.Template
	// after and through bound their serial numbers.
	after, through uint64
	limit          int
	usable         func(*storedTuple) bool
	// inView says that no tuple that is held is usable.
	inView bool
}

// wantedBy returns what a read, a take or a claim under w asks for.
func wantedBy(op *wire.Op, w *work) wanted {
	usable := func(st *storedTuple) bool { return st.canTake(w) }
	if op.Kind == wire.Read {
		usable = func(st *storedTuple) bool { return st.canRead(w) }
	}
	return wanted{templates: op.Templates, through: endless, limit: limitOf(op), usable: usable, inView: true}
}

func limitOf(op *wire.Op) int {
	if op.Kind == wire.Take {
		return max(op.Max, 1)
	}
	return 1
}

// mayReturn returns want for one tuple that is worth waiting for under w.
func (want wanted) mayReturn(w *work) wanted {
	want.limit, want.inView, want.usable = 1, false, func(st *storedTuple) bool { return st.mayReturn(w) }
	return want
}

// A haul is the oldest of the wanted tuples: at most the limit, and no more than one reply can carry.
type haul struct {
	stored []*storedTuple
	size   int
	// reached is the serial number up to which the search got, or endless if it had no need to go on.
	reached uint64
}

func (h *haul) complete() bool      { return h.reached == endless }
func (h *haul) full(limit int) bool { return len(h.stored) >= limit || h.size > replyBudget }

// add reports whether there is room for more.
func (h *haul) add(st *storedTuple, limit int) bool {
	h.stored, h.size = append(h.stored, st), h.size+st.size()
	return !h.full(limit)
}

// gather merges the hauls of the templates.
func (want wanted) gather(haulOf func(tuple.Template) haul) haul {
	if len(want.templates) == 1 {
		return haulOf(want.templates[0])
	}
	var all []*storedTuple
	merged := haul{reached: endless}
	for _, t := range want.templates {
		h := haulOf(t)
		all, merged.reached = append(all, h.stored...), min(merged.reached, h.reached)
	}
	for _, st := range oldestFirst(all) {
		if st.serial <= merged.reached && !merged.add(st, want.limit) {
			merged.reached = endless
			break
		}
	}
	return merged
}

// oldestFirst sorts tuples, and drops repeats.
func oldestFirst(stored []*storedTuple) []*storedTuple {
	slices.SortFunc(stored, func(a, b *storedTuple) int { return cmp.Compare(a.serial, b.serial) })
	return slices.Compact(stored)
}

// find searches to the end, however long that takes, as version 1 does. Sp may be nil.
func (sp *space) find(want wanted) haul {
	if sp == nil {
		return haul{reached: endless}
	}
	return want.gather(func(t tuple.Template) haul {
		h := haul{reached: endless}
		for _, st := range sp.stored.Search(index.Search[*storedTuple]{Clauses: index.AppendTemplateClauses(nil, t), After: sp.refAt(want.after)}) {
			if st.serial > want.through || want.usable(st) && t.Matches(st.tuple) && !h.add(st, want.limit) {
				break
			}
		}
		return h
	})
}

// An allowance bounds what a search may spend on the tuples that it passes over.
type allowance struct {
	steps int
	// insist has it look at one tuple whatever that costs, so that a listing always moves on.
	insist bool
}

// glance is find that gives up when the allowance is spent.
//
// Members must give up at the same tuple, though their indexes differ in what collides
// and in what has been built. So glance follows one clause at a time, pays only for the
// tuples that the clause covers, and gives up only if every clause falls short.
func (sp *space) glance(want wanted, a allowance) haul {
	if sp == nil {
		return haul{reached: endless}
	}
	return want.gather(func(t tuple.Template) (best haul) {
		clauses := index.AppendTemplateClauses(make([]index.Clause, 0, 4), t)
		if clauses = slices.DeleteFunc(clauses, index.Clause.IsRange); len(clauses) == 0 {
			clauses = append(clauses, index.Clause{})
		}
		slices.SortFunc(clauses, func(a, b index.Clause) int { return sp.stored.Estimate(a) - sp.stored.Estimate(b) })
		share := allowance{a.steps / len(want.templates) / len(clauses), a.insist}
		for i := 0; i < len(clauses) && !best.complete(); i++ {
			if h := sp.follow(clauses[i:i+1], t, want, share); h.reached >= best.reached {
				best = h
			}
		}
		return best
	})
}

// follow glances at the candidates of one clause.
func (sp *space) follow(clause []index.Clause, t tuple.Template, want wanted, a allowance) haul {
	h, price := haul{reached: endless}, priceOf(t)
	for _, st := range sp.stored.Search(index.Search[*storedTuple]{Clauses: clause, After: sp.refAt(want.after)}) {
		if st.serial > want.through {
			break
		}
		if !clause[0].Covers(st.tuple) {
			continue
		}
		usable, cost := want.usable(st), 1
		if usable || clause[0].IsField() {
			cost = price.of(st)
		}
		if cost > a.steps && !a.insist {
			h.reached = st.serial - 1
			break
		}
		if a.insist = false; !usable || !t.Matches(st.tuple) {
			a.steps -= cost
		} else if !h.add(st, want.limit) {
			break
		}
	}
	return h
}

// refAt returns a ref that the tuples with higher serial numbers come after.
// Refs differ between members, but rise with serial numbers on all.
func (sp *space) refAt(serial uint64) index.Ref {
	if serial == 0 {
		return 0
	}
	return sp.stored.Before(func(st *storedTuple) bool { return st.serial > serial })
}

// tupleNumbered returns nil if the space no longer has the tuple.
func (sp *space) tupleNumbered(serial uint64) *storedTuple {
	if st, ok := sp.stored.Get(sp.refAt(serial)); ok && st.serial == serial {
		return st
	}
	return nil
}

func matchesAny(templates []tuple.Template, t tuple.Tuple) bool {
	for i := range templates {
		if templates[i].Matches(t) {
			return true
		}
	}
	return false
}
