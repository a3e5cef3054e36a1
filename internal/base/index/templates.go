package index

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/djinn/djinn/tuple"
)

// crowded is how many templates share a term before the next is filed under its range instead.
const crowded = 8

// Templates is a set of values, each found by the tuples that may match one of its
// templates. A template is filed under its rarest clause, so the cost follows the tuple
// and not the size of the set. The zero Templates is ready.
type Templates[V any] struct {
	values Index[V]
	ranges map[string]*[elements]intervals // by field and class
}

// A Filing says where [Templates] has put a value.
type Filing struct {
	ref    Ref
	terms  []Term
	ranges []Clause
}

// anyTuple is the term of a template that has no clause.
const anyTuple Term = 0

// Len returns the number of values.
func (ts *Templates[V]) Len() int { return ts.values.Len() }

// All returns the values, oldest first.
func (ts *Templates[V]) All() []V { return slices.Collect(ts.values.Candidates(nil)) }

// Add adds v.
func (ts *Templates[V]) Add(v V, templates []tuple.Template) (f Filing) {
	for _, t := range templates {
		if c := ts.rarest(AppendTemplateClauses(make([]Clause, 0, 4), t)); c.kind == ofRange {
			f.ranges = append(f.ranges, c)
		} else {
			f.terms = append(f.terms, c.term)
		}
	}
	f.ref = ts.values.Add(v, f.terms)
	for _, c := range f.ranges {
		if ts.ranges == nil {
			ts.ranges = map[string]*[elements]intervals{}
		}
		if ts.ranges[c.name] == nil {
			ts.ranges[c.name] = new([elements]intervals)
		}
		for _, s := range c.spans {
			ts.ranges[c.name][s.class].add(s, f.ref)
		}
	}
	return f
}

// rarest returns the clause that the fewest templates are filed under, and of equals
// the last, since a type comes first. Every tuple of a space tends to have the same type.
func (ts *Templates[V]) rarest(clauses []Clause) (best Clause) {
	least := 0
	for _, c := range clauses {
		crowd := crowded
		if c.kind != ofRange {
			crowd = ts.values.count(c.term)
		}
		if best.kind == ofNothing || crowd <= least {
			best, least = c, crowd
		}
	}
	return best
}

// Remove removes a value.
func (ts *Templates[V]) Remove(f Filing) {
	ts.values.Remove(f.ref, f.terms)
	for _, c := range f.ranges {
		classes := ts.ranges[c.name]
		if classes == nil {
			continue
		}
		for _, s := range c.spans {
			classes[s.class].remove(s, f.ref)
		}
		if *classes == [elements]intervals{} {
			delete(ts.ranges, c.name)
		}
	}
}

// Visit calls visit at least once for each value with a template that t matches,
// and perhaps for others, in no set order. Visit must not change the set.
func (ts *Templates[V]) Visit(t tuple.Tuple, visit func(V)) {
	if ts.Len() == 0 {
		return
	}
	terms := AppendTypeTerms(append(make([]Term, 0, 16), anyTuple), t.Type())
	for name, v := range t.Fields() {
		terms = appendFieldTerms(terms, name, v)
		if v.Kind() == tuple.KindList && terms[len(terms)-1] == longListTerm(name) {
			terms = ts.appendElementTerms(terms, name, v)
		}
		if classes := ts.ranges[name]; classes != nil {
			for c := range elements {
				if k, _, ok := keyOf(c, v); ok {
					classes[c].stab(k.rank, func(ref Ref) {
						value, _ := ts.values.Get(ref)
						visit(value)
					})
				}
			}
		}
	}
	for _, term := range terms {
		if ts.values.count(term) > 0 {
			for v := range ts.values.Candidates([]Clause{{kind: ofTerm, term: term}}) {
				visit(v)
			}
		}
	}
}

// appendElementTerms appends, once each, the terms of a long list that something is filed under.
func (ts *Templates[V]) appendElementTerms(terms []Term, field string, list tuple.Value) []Term {
	seen := map[Term]bool{}
	for elem := range list.Elements() {
		hash, ok := hashScalar(elem)
		if term := fieldTerm(field, hash); ok && ts.values.count(term) > 0 && !seen[term] {
			terms, seen[term] = append(terms, term), true
		}
	}
	return terms
}

// intervals finds the spans that hold a rank. It is an interval tree over the bits of
// ranks: a span lies at the node where its two ends part, and a node sorts its spans by each end.
type intervals struct {
	ends   sortedSet[intervalEnd]
	levels [65]int32 // how many ends lie at each
}

type intervalEnd struct {
	level  uint8 // how many low bits the node leaves open
	side   uint8 // 0 for a low end, and 1 for a high one
	prefix uint64
	reach  uint64 // the less, the further the span reaches from the node's middle
	ref    Ref
}

// endAt returns the end at a rank, at the node of that level above it.
func endAt(level int, rank uint64) intervalEnd {
	e := intervalEnd{level: uint8(level), prefix: rank >> level, reach: rank}
	if level > 0 && rank>>(level-1)&1 == 1 {
		e.side, e.reach = 1, ^rank
	}
	return e
}

func (e intervalEnd) compareNode(f intervalEnd) int {
	return cmp.Or(cmp.Compare(e.level, f.level), cmp.Compare(e.side, f.side), cmp.Compare(e.prefix, f.prefix))
}

// endsOf returns nothing for an empty span.
func endsOf(s span, ref Ref) []intervalEnd {
	if s.low.rank > s.high.rank {
		return nil
	}
	level := bits.Len64(s.low.rank ^ s.high.rank)
	low, high := endAt(level, s.low.rank), endAt(level, s.high.rank)
	low.ref, high.ref = ref, ref
	return []intervalEnd{low, high}
}

func (in *intervals) add(s span, ref Ref) {
	for _, e := range endsOf(s, ref) {
		if in.ends == nil {
			in.ends = newIntervalEnds()
		}
		if _, repeated := in.ends.Set(e); !repeated {
			in.levels[e.level]++
		}
	}
}

func (in *intervals) remove(s span, ref Ref) {
	for _, e := range endsOf(s, ref) {
		if in.ends == nil {
			return
		}
		if _, found := in.ends.Delete(e); found {
			in.levels[e.level]--
		}
		if in.ends.Len() == 0 {
			in.ends = nil
		}
	}
}

func (in *intervals) stab(rank uint64, visit func(Ref)) {
	for level, n := range &in.levels {
		if n == 0 {
			continue
		}
		at := endAt(level, rank)
		in.ends.Ascend(intervalEnd{level: at.level, side: at.side, prefix: at.prefix}, func(e intervalEnd) bool {
			holds := e.compareNode(at) == 0 && e.reach <= at.reach
			if holds {
				visit(e.ref)
			}
			return holds
		})
	}
}
