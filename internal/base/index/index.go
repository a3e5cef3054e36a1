// Package index finds the entries that may match a template, oldest first, at a
// cost that follows the template's rarest clause rather than the number of entries.
// [Templates] does the reverse, and finds the templates that may match a tuple.
package index

import (
	"sort"
	"sync"
)

// Ref names an entry. Refs start at 1, rise in order of addition, and are never reused.
type Ref uint64

// Index is a set of values, each found by its terms. The zero Index is ready.
// Any number of readers may run at once, or one writer.
type Index[V any] struct {
	entries list[V]
	// Most terms belong to one entry, so such a term costs only a slot with no
	// pointers, holding the low bits of a ref that is less than 2^32 behind last.
	singles map[key]uint32
	shared  map[key]*postings
	last    Ref
	changes uint64
	peak    int // the most entries since the maps were made

	// Readers make the ordered indexes, so these have a lock.
	ordersMu sync.Mutex
	orders   []*order
	asked    uint64 // how often one has been asked for
}

// key is a shortened term. Terms that collide share postings, which only adds candidates.
type key uint32

func (t Term) key() key { return key(t ^ t>>32) }

const (
	// Every sweepEvery refs, singles that old move to postings, before their low bits can come round again.
	sweepEvery = 1 << 31
	// Go's maps never shrink, so an index that once held more than this drops them when it empties.
	keepMapsUpTo = 4096
)

// Len returns the number of entries.
func (x *Index[V]) Len() int { return x.entries.size }

// Last returns the ref of the entry that was added last, which need not still be there.
func (x *Index[V]) Last() Ref { return x.last }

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
	x.unorder(ref)
	if x.Len() == 0 && x.peak > keepMapsUpTo {
		x.entries, x.singles, x.shared, x.peak = list[V]{}, nil, nil, 0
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

// Before returns the ref of the last entry before the first that is beyond, or 0.
// Every entry after one that is beyond must be so too.
func (x *Index[V]) Before(beyond func(V) bool) Ref {
	if x.Len() == 0 {
		return 0
	}
	blocks := x.entries.blocks
	n := sort.Search(len(blocks), func(i int) bool { return beyond(blocks[i].values[0]) })
	if n == 0 {
		return 0
	}
	b := &blocks[n-1]
	return b.ref(sort.Search(len(b.values), func(i int) bool { return beyond(b.values[i]) }) - 1)
}

// count returns how many entries are filed under a term.
func (x *Index[V]) count(t Term) int {
	if p := x.shared[t.key()]; p != nil {
		return p.size
	}
	return int(min(x.single(t.key()), 1))
}
