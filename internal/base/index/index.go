// Package index finds the entries that may match a template, oldest first, at a
// cost that follows the template's rarest term rather than the number of entries.
package index

import (
	"iter"
	"slices"
)

// Ref names an entry. Refs start at 1, rise in order of addition, and are never reused.
type Ref uint64

// Index is a set of values, each found by its terms. The zero Index is ready.
// It takes no locks: any number of readers may run at once, or one writer.
type Index[V any] struct {
	entries list[V]
	// Most terms belong to one entry, so such a term costs only a slot with no
	// pointers, holding the low bits of a ref that is less than 2^32 behind last.
	singles map[key]uint32
	shared  map[key]*postings
	last    Ref
	changes uint64
	peak    int // the most entries since the maps were made
}

// key is a shortened term. Terms that collide share postings, which only adds candidates.
type key uint32

func (t Term) key() key { return key(t ^ t>>32) }

type postings = list[struct{}]

const (
	// Every sweepEvery refs, singles that old move to postings, before their low bits can come round again.
	sweepEvery = 1 << 31
	// Go's maps never shrink, so an index that once held more than this drops them when it empties.
	keepMapsUpTo = 4096
)

// Len returns the number of entries.
func (x *Index[V]) Len() int { return x.entries.size }

// Add adds v as the newest entry. Terms may repeat, and the slice is not kept.
func (x *Index[V]) Add(v V, terms []Term) Ref {
	if x.singles == nil {
		x.singles, x.shared = map[key]uint32{}, map[key]*postings{}
	}
	if x.last++; x.last%sweepEvery == 0 {
		x.sweep()
	}
	ref := x.last
	x.entries.push(ref, v)
	x.changes++
	x.peak = max(x.peak, x.Len())
	for _, term := range terms {
		k := term.key()
		if p := x.shared[k]; p != nil {
			p.push(ref, struct{}{})
		} else if other := x.single(k); other == 0 {
			x.singles[k] = uint32(ref)
		} else if other != ref {
			x.share(k, other).push(ref, struct{}{})
		}
	}
	return ref
}

// single returns the only ref that has k, or 0.
func (x *Index[V]) single(k key) Ref {
	low, ok := x.singles[k]
	if !ok {
		return 0
	}
	return x.last - Ref(uint32(x.last)-low)
}

// share moves a single to postings.
func (x *Index[V]) share(k key, ref Ref) *postings {
	p := new(postings)
	p.push(ref, struct{}{})
	x.shared[k] = p
	delete(x.singles, k)
	return p
}

func (x *Index[V]) sweep() {
	for k := range x.singles {
		if ref := x.single(k); x.last-ref >= sweepEvery {
			x.share(k, ref)
		}
	}
}

// Remove removes an entry, if it is there. The terms must be those that it was added with.
func (x *Index[V]) Remove(ref Ref, terms []Term) {
	if !x.entries.remove(ref) {
		return
	}
	x.changes++
	for _, term := range terms {
		k := term.key()
		if p := x.shared[k]; p == nil {
			if x.single(k) == ref {
				delete(x.singles, k)
			}
		} else if p.remove(ref) && p.size == 0 {
			delete(x.shared, k)
		}
	}
	if x.Len() == 0 && x.peak > keepMapsUpTo {
		*x = Index[V]{last: x.last, changes: x.changes}
	}
}

// Get returns the entry called ref, and whether it is still there.
func (x *Index[V]) Get(ref Ref) (v V, ok bool) {
	var at place
	if ref == 0 || x.entries.seek(&at, ref) != ref {
		return v, false
	}
	return x.entries.value(at), true
}

// Candidates yields, oldest first, every entry that has all of the terms, and
// perhaps others, so the caller must check each. No terms means every entry.
//
// The loop's body may add and remove entries. It is not given those added
// since the loop began, nor those removed.
func (x *Index[V]) Candidates(terms []Term) iter.Seq[V] {
	return func(yield func(V) bool) {
		x.walk(0, terms, func(_ Ref, v V) bool { return yield(v) })
	}
}

// After is Candidates for the entries added after ref, which need not still be there.
func (x *Index[V]) After(ref Ref, terms []Term) iter.Seq2[Ref, V] {
	return func(yield func(Ref, V) bool) { x.walk(ref, terms, yield) }
}

type cursor struct {
	*postings
	at place
}

func (x *Index[V]) walk(after Ref, terms []Term, yield func(Ref, V) bool) {
	var (
		room    [8]cursor
		cursors []cursor
		entry   place
		end     = x.last
	)
	for planned := x.changes - 1; after < end; {
		if planned != x.changes {
			var first, last Ref
			cursors, first, last = x.plan(room[:0], terms)
			planned, entry = x.changes, place{}
			after, end = max(after, first-1), min(end, last)
			continue
		}
		ref := intersect(cursors, after+1)
		if ref != 0 {
			ref = x.entries.seek(&entry, ref)
		}
		if ref == 0 || ref > end || !yield(ref, x.entries.value(entry)) {
			return
		}
		after = ref
	}
}

// plan returns cursors on the postings of the terms, rarest first, and the range
// of refs to search. A term with one entry or none settles the range by itself.
func (x *Index[V]) plan(cursors []cursor, terms []Term) (_ []cursor, first, last Ref) {
	for _, term := range terms {
		p := x.shared[term.key()]
		if p == nil {
			only := x.single(term.key())
			return nil, max(only, 1), only
		}
		cursors = append(cursors, cursor{postings: p})
	}
	slices.SortFunc(cursors, func(a, b cursor) int { return a.size - b.size })
	return cursors, 1, x.last
}

// intersect returns the first ref at or after ref that all cursors have, or 0.
func intersect(cursors []cursor, ref Ref) Ref {
	for i := 0; i < len(cursors); {
		c := &cursors[i]
		found := c.seek(&c.at, ref)
		switch {
		case found == 0:
			return 0
		case found == ref || i == 0:
			i++
		default:
			i = 0
		}
		ref = found
	}
	return ref
}
