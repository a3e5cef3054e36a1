package index

import (
	"math"
	"slices"
	"sort"
)

// blockSize bounds what one removal moves.
const blockSize = 128

// list holds refs in rising order, each with a value, at four bytes a ref.
// Removal leaves no tombstones, so a walk costs only what it yields.
type list[V any] struct {
	blocks []block[V] // None is empty, unless it is the only one.
	size   int
}

type block[V any] struct {
	base    Ref
	offsets []uint32 // from base
	values  []V
}

func (b *block[V]) ref(i int) Ref { return b.base + Ref(b.offsets[i]) }
func (b *block[V]) last() Ref     { return b.ref(len(b.offsets) - 1) }

func (b *block[V]) push(ref Ref, v V) {
	b.offsets, b.values = append(b.offsets, uint32(ref-b.base)), append(b.values, v)
}

// push adds a ref that is above all others, or does nothing if it is the last already.
func (l *list[V]) push(ref Ref, v V) {
	if len(l.blocks) == 0 {
		l.blocks = append(l.blocks, block[V]{})
	}
	b := &l.blocks[len(l.blocks)-1]
	switch {
	case l.size == 0:
		b.base = ref
	case b.last() == ref:
		return
	case len(b.offsets) == blockSize || ref-b.base > math.MaxUint32:
		l.blocks = append(l.blocks, block[V]{ref, make([]uint32, 0, blockSize), make([]V, 0, blockSize)})
		b = &l.blocks[len(l.blocks)-1]
	}
	b.push(ref, v)
	l.size++
}

// place is a position in a list. A change to the list invalidates it.
type place struct{ block, i int }

// seek moves at forward to the first ref that is at least ref, and returns that
// ref, or 0 if there is none.
func (l *list[V]) seek(at *place, ref Ref) Ref {
	if l.size == 0 || at.block == len(l.blocks) {
		return 0
	}
	b := &l.blocks[at.block]
	if b.last() < ref {
		later := l.blocks[at.block+1:]
		skip := sort.Search(len(later), func(i int) bool { return later[i].base > ref })
		if skip > 0 && later[skip-1].last() >= ref {
			skip--
		}
		if *at = (place{at.block + 1 + skip, 0}); skip == len(later) {
			return 0
		}
		b = &later[skip]
	}
	if b.ref(at.i) < ref {
		// Refs are distinct, so the answer is no further on than the difference; in a dense run it is just there.
		limit := at.i + int(min(ref-b.ref(at.i), Ref(len(b.offsets)-1-at.i)))
		if b.ref(limit-1) < ref {
			at.i = limit
		} else {
			step, _ := slices.BinarySearch(b.offsets[at.i:limit], uint32(ref-b.base))
			at.i += step
		}
	}
	return b.ref(at.i)
}

func (l *list[V]) value(at place) V { return l.blocks[at.block].values[at.i] }

// remove reports whether ref was there.
func (l *list[V]) remove(ref Ref) bool {
	var at place
	if ref == 0 || l.seek(&at, ref) != ref {
		return false
	}
	b := &l.blocks[at.block]
	b.offsets, b.values = cut(b.offsets, at.i), cut(b.values, at.i)
	l.size--
	switch {
	case l.size == 0: // The block is kept for the next push.
	case len(b.offsets) == 0:
		l.blocks = cut(l.blocks, at.block)
	case !l.merge(at.block):
		l.merge(at.block - 1)
	}
	return true
}

// merge joins block i with the next if together they are at most half full,
// which keeps memory in proportion to size.
func (l *list[V]) merge(i int) bool {
	if i < 0 || i+1 == len(l.blocks) {
		return false
	}
	b, next := &l.blocks[i], &l.blocks[i+1]
	if len(b.offsets)+len(next.offsets) > blockSize/2 || next.last()-b.base > math.MaxUint32 {
		return false
	}
	for j, v := range next.values {
		b.push(next.ref(j), v)
	}
	l.blocks = cut(l.blocks, i+1)
	return true
}

// cut removes s[i] by moving the shorter side.
func cut[E any](s []E, i int) []E {
	if i >= len(s)/2 {
		return slices.Delete(s, i, i+1)
	}
	copy(s[1:], s[:i])
	clear(s[:1])
	return s[1:]
}
