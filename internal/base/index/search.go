package index

import (
	"iter"
	"sync/atomic"

	"github.com/djinn/djinn/tuple"
)

const (
	// orderAfter is how many candidates a search yields before it asks for ordered
	// indexes, so that small sets and early matches never pay for one.
	orderAfter = 64
	// orderShare spares them to a search whose terms alone select less than this part of the entries.
	orderShare = 16
	// sliceSteps and sliceEntries are how far a search walks, and builds, between two calls of Outside.
	sliceSteps, sliceEntries = 2048, 512
)

// A Search says what to look for, and what may be spent on it.
type Search[V any] struct {
	Clauses []Clause
	// After leaves out the entries up to that ref, which need not still be there.
	After Ref

	// Values calls visit with what a field holds in v. With it, ranges and the elements
	// of long lists are looked up in ordered indexes, which the search builds as it needs them.
	Values func(v V, field string, visit func(tuple.Value))
	// Room, if set, says whether the ordered indexes may grow, and Meter counts their bytes.
	Room  func() bool
	Meter *atomic.Int64
	// Outside, if set, is called often, and with all the slow work. It may let writers
	// run while it calls work, and it ends the search by returning false.
	Outside func(work func()) bool
}

// Candidates yields, oldest first, every entry that has all of the clauses, and
// perhaps others, so the caller must check each. No clauses means every entry.
//
// The loop's body may add and remove entries. It is not given those added
// since the loop began, nor those removed.
func (x *Index[V]) Candidates(clauses []Clause) iter.Seq[V] {
	return func(yield func(V) bool) {
		x.walk(&Search[V]{Clauses: clauses}, func(_ Ref, v V) bool { return yield(v) })
	}
}

// Search is Candidates with more to choose.
func (x *Index[V]) Search(s Search[V]) iter.Seq2[Ref, V] {
	return func(yield func(Ref, V) bool) { x.walk(&s, yield) }
}

func (s *Search[V]) outside(work func()) bool {
	if s.Outside == nil {
		work()
		return true
	}
	return s.Outside(work)
}

func (x *Index[V]) walk(s *Search[V], yield func(Ref, V) bool) {
	var (
		room    [4]cursor
		cursors []cursor
		filters [][]*probe
		entry   place
		yielded int
		planned = x.changes - 1
	)
	for ref, end, steps := s.After+1, x.last, 1; ref != 0 && ref <= end; steps++ {
		if steps%sliceSteps == 0 && !s.outside(func() {}) {
			return
		}
		if planned != x.changes {
			cursors, planned, entry = x.plan(room[:0], s.Clauses), x.changes, place{}
		}
		next := agree(cursors, ref)
		if next == ref {
			next = x.entries.seek(&entry, ref)
		}
		for i := 0; next == ref && i < len(filters); i++ {
			next = x.filter(s, filters[i], ref, end)
		}
		if next != ref || planned != x.changes {
			ref = next
			continue
		}
		if !yield(ref, x.entries.value(entry)) {
			return
		}
		ref++
		if yielded++; yielded == orderAfter && s.Values != nil && (len(cursors) == 0 || cursors[0].size() > x.Len()/orderShare) {
			filters = x.filters(s)
		}
	}
}

// A finger is a place among the entries of one term.
type finger struct {
	shared *postings
	at     place
	single Ref
}

func (x *Index[V]) finger(t Term) finger {
	if p := x.shared[t.key()]; p != nil {
		return finger{shared: p}
	}
	return finger{single: x.single(t.key())}
}

func (f *finger) size() int {
	if f.shared != nil {
		return f.shared.size
	}
	return int(min(f.single, 1))
}

// seek returns the first ref at or after ref, or 0.
func (f *finger) seek(ref Ref) Ref {
	switch {
	case f.shared != nil:
		return f.shared.seek(&f.at, ref)
	case f.single >= ref:
		return f.single
	default:
		return 0
	}
}

// A cursor is a place among the candidates of one clause.
type cursor struct{ term, longLists finger }

func (c *cursor) size() int { return c.term.size() + c.longLists.size() }

// plan returns cursors on the clauses that have terms, rarest first.
func (x *Index[V]) plan(cursors []cursor, clauses []Clause) []cursor {
	for _, c := range clauses {
		switch c.kind {
		case ofType, ofTerm:
			cursors = append(cursors, cursor{term: x.finger(c.term)})
		case ofValue:
			cursors = append(cursors, cursor{x.finger(c.term), x.finger(longListTerm(c.name))})
		}
		for i := len(cursors) - 1; i > 0 && cursors[i].size() < cursors[i-1].size(); i-- {
			cursors[i], cursors[i-1] = cursors[i-1], cursors[i]
		}
	}
	return cursors
}

// agree returns ref if all cursors have it, or else a later one that they may have, or 0.
func agree(cursors []cursor, ref Ref) Ref {
	for i := range cursors {
		// Taking one away makes 0, which is none, the greatest.
		if next := min(cursors[i].term.seek(ref)-1, cursors[i].longLists.seek(ref)-1) + 1; next != ref {
			return next
		}
	}
	return ref
}

// filters returns the probes of each clause that an ordered index would help with.
func (x *Index[V]) filters(s *Search[V]) (filters [][]*probe) {
	for _, c := range s.Clauses {
		spans := c.spans
		if c.kind == ofValue && x.count(longListTerm(c.name)) > orderAfter {
			spans = []span{termSpan(c.term)}
		}
		var probes []*probe
		for _, in := range spans {
			if o := x.order(c.name, in.class, s.Meter); o != nil {
				probes = append(probes, &probe{span: in, order: o})
			}
		}
		if len(spans) > 0 && len(probes) == len(spans) {
			filters = append(filters, probes)
		}
	}
	return filters
}

// filter returns the first ref at or after ref that may be in the span of one of the probes, or 0 to stop.
func (x *Index[V]) filter(s *Search[V], probes []*probe, ref, end Ref) Ref {
	first := end + 1
	for _, p := range probes {
		if ref > p.known {
			if !x.build(s, p.order, min(ref|(segmentSize-1), end)) {
				return 0
			}
			if ref > Ref(p.order.built.Load()) {
				return ref // There is no room.
			}
			if !s.outside(func() { p.read(ref) }) {
				return 0
			}
		}
		first = min(first, p.next(ref))
	}
	return first
}

// build extends o up to a ref, as far as there is room, and reports whether the search goes on.
func (x *Index[V]) build(s *Search[V], o *order, through Ref) bool {
	for from := Ref(o.built.Load()); from < through && (s.Room == nil || s.Room()); from = Ref(o.built.Load()) {
		var (
			refs   []Ref
			values []V
			at     place
			to     = x.last
			visit  = s.Values
		)
		for ref := x.entries.seek(&at, from+1); ref != 0; ref = x.entries.seek(&at, ref+1) {
			if refs, values = append(refs, ref), append(values, x.entries.value(at)); len(refs) == sliceEntries {
				to = ref
				break
			}
		}
		if !s.outside(func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			if Ref(o.built.Load()) != from {
				return // Another search did this part.
			}
			for i, ref := range refs {
				visit(values[i], o.field, func(v tuple.Value) { o.add(ref, v) })
			}
			o.built.Store(uint64(to))
		}) {
			return false
		}
	}
	return true
}
