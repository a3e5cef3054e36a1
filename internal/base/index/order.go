package index

import (
	"math/bits"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/tuple"
)

const (
	// segmentSize is how many refs share a B-tree. A range gives its entries in the
	// order of their keys, and they are wanted oldest first, so this bounds how many
	// are read before the oldest is known.
	segmentSize = 1 << 14
	// maxElements is the longest list whose elements are indexed. A longer one, such as a
	// waveform, is always a candidate: reading it costs far less than indexing it would.
	maxElements = 1024
	// maxOrders bounds the ordered indexes of one Index. One makes way for another
	// only when it has sat out idleAfter searches, so that they cannot thrash.
	maxOrders, idleAfter = 16, 1024

	// What a key and a segment are counted as taking in memory.
	keyBytes, segmentBytes = 64, 2*segmentSize/8 + 256
)

// An order is the ordered index of one field in one class. The searches that need
// it build it and keep it up, so that Add and Remove never wait for that work.
type order struct {
	field string
	class class
	asked uint64        // under the index's ordersMu
	built atomic.Uint64 // the ref up to which it has every entry

	mu       sync.Mutex
	segments []*segment // oldest first

	// ledger is held only briefly, so that the index's writer may wait for it.
	ledger  sync.Mutex
	removed []Ref // not yet marked in the segments
	bytes   int64
	meter   *atomic.Int64 // nil once the order is dropped, or if nobody counts
}

// A segment orders the entries whose refs are in one run of segmentSize.
type segment struct {
	base        Ref
	keys        sortedSet[posting]
	always      []uint16 // entries with a list too long to index
	has, dead   bitmap
	live, stale int // entries
}

type posting struct {
	sortKey
	offset uint16
}

func (p posting) bytes() int { return keyBytes + len(p.text) }

type bitmap [segmentSize / 64]uint64

func (b *bitmap) set(i uint16)      { b[i/64] |= 1 << (i % 64) }
func (b *bitmap) get(i uint16) bool { return b[i/64]&(1<<(i%64)) != 0 }

// next returns the first bit at or after i that is set, or segmentSize.
func (b *bitmap) next(i Ref) Ref {
	for ; i < segmentSize; i += 64 - i%64 {
		if word := b[i/64] >> (i % 64); word != 0 {
			return i + Ref(bits.TrailingZeros64(word))
		}
	}
	return segmentSize
}

// order returns an ordered index, which may be new and empty, or nil if there are too many.
func (x *Index[V]) order(field string, c class, meter *atomic.Int64) *order {
	x.ordersMu.Lock()
	defer x.ordersMu.Unlock()
	x.asked++
	for _, o := range x.orders {
		if o.field == field && o.class == c {
			o.asked = x.asked
			return o
		}
	}
	if len(x.orders) == maxOrders {
		x.orders = slices.DeleteFunc(x.orders, func(o *order) bool { return x.asked-o.asked > idleAfter && o.drop() })
	}
	if len(x.orders) == maxOrders {
		return nil
	}
	o := &order{field: strings.Clone(field), class: c, asked: x.asked, meter: meter}
	x.orders = append(x.orders, o)
	return o
}

// unorder notes a removal. It drops the orders that no search has kept up.
func (x *Index[V]) unorder(ref Ref) {
	x.orders = slices.DeleteFunc(x.orders, func(o *order) bool {
		o.ledger.Lock()
		o.removed = append(o.removed, ref)
		neglected := len(o.removed) > x.Len()
		o.ledger.Unlock()
		return neglected && o.drop()
	})
}

// DropOrders frees the ordered indexes, until a search asks for them again. It counts as a write.
func (x *Index[V]) DropOrders() { x.orders = slices.DeleteFunc(x.orders, (*order).drop) }

// drop stops counting o's memory. Searches that are using o may go on. It returns true.
func (o *order) drop() bool {
	o.ledger.Lock()
	defer o.ledger.Unlock()
	if o.meter != nil {
		o.meter.Add(-o.bytes)
		o.meter = nil
	}
	return true
}

func (o *order) charge(bytes int) {
	o.ledger.Lock()
	defer o.ledger.Unlock()
	if o.bytes += int64(bytes); o.meter != nil {
		o.meter.Add(int64(bytes))
	}
}

// add files one value of an entry, which is not older than any before it. The caller holds mu.
func (o *order) add(ref Ref, v tuple.Value) {
	base, offset, bytes := ref-ref%segmentSize, uint16(ref%segmentSize), 0
	if n := len(o.segments); n == 0 || o.segments[n-1].base != base {
		o.segments, bytes = append(o.segments, &segment{base: base, keys: newPostings()}), segmentBytes
	}
	s := o.segments[len(o.segments)-1]
	if !s.has.get(offset) {
		s.has.set(offset)
		s.live++
	}
	keys, fits := o.appendKeys(make([]sortKey, 0, 1), v)
	if !fits {
		s.always = append(s.always, offset)
	}
	for _, k := range keys {
		p := posting{sortKey{k.rank, strings.Clone(k.text)}, offset}
		if _, repeated := s.keys.Set(p); !repeated {
			bytes += p.bytes()
		}
	}
	o.charge(bytes)
}

func (o *order) appendKeys(keys []sortKey, v tuple.Value) (_ []sortKey, fits bool) {
	if o.class != elements {
		if k, _, ok := keyOf(o.class, v); ok {
			keys = append(keys, k)
		}
		return keys, true
	}
	file := func(v tuple.Value) {
		if hash, ok := hashScalar(v); ok {
			keys = append(keys, sortKey{rank: uint64(fieldTerm(o.field, hash))})
		}
	}
	file(v)
	for elem := range v.Elements() {
		if file(elem); len(keys) > maxElements {
			return nil, false
		}
	}
	return keys, true
}

// segmentAt returns the place of the first segment that holds ref or later ones.
func (o *order) segmentAt(ref Ref) int {
	return sort.Search(len(o.segments), func(i int) bool { return o.segments[i].base+segmentSize > ref })
}

// markRemoved catches up with removals, and frees a segment's keys once most are stale.
func (o *order) markRemoved() {
	o.ledger.Lock()
	removed := o.removed
	o.removed = nil
	o.ledger.Unlock()
	for _, ref := range removed {
		i, offset := o.segmentAt(ref), uint16(ref%segmentSize)
		if i == len(o.segments) || o.segments[i].base > ref || !o.segments[i].has.get(offset) {
			continue
		}
		s := o.segments[i]
		s.dead.set(offset)
		if s.live, s.stale = s.live-1, s.stale+1; s.stale > s.live {
			o.charge(-s.compact())
		}
		if s.live == 0 {
			o.segments = slices.Delete(o.segments, i, i+1)
			o.charge(-segmentBytes)
		}
	}
}

func (s *segment) compact() (freed int) {
	old := s.keys
	s.keys, s.stale, s.always = newPostings(), 0, slices.DeleteFunc(s.always, s.dead.get)
	old.Scan(func(p posting) bool {
		if s.dead.get(p.offset) {
			freed += p.bytes()
		} else {
			s.keys.Load(p)
		}
		return true
	})
	return freed
}

// mark sets the bits of the entries that have a key in the span, and frees the stale keys that it meets.
func (s *segment) mark(in span, hits *bitmap) (freed int) {
	var stale []posting
	s.keys.Ascend(posting{sortKey: in.low}, func(p posting) bool {
		switch {
		case p.compare(in.high) >= 0:
			return false
		case s.dead.get(p.offset):
			stale = append(stale, p)
		default:
			hits.set(p.offset)
		}
		return true
	})
	for _, p := range stale {
		s.keys.Delete(p)
		freed += p.bytes()
	}
	for _, offset := range s.always {
		hits.set(offset)
	}
	return freed
}

// A probe is a search's place in an order. It knows the entries of its span up to a ref.
type probe struct {
	span
	order       *order
	base, known Ref
	hits        bitmap // from base
}

// read moves p to the first segment with an entry of its span at or after ref.
func (p *probe) read(ref Ref) {
	o := p.order
	o.mu.Lock()
	defer o.mu.Unlock()
	o.markRemoved()
	p.known = Ref(o.built.Load())
	for _, s := range o.segments[o.segmentAt(ref):] {
		p.base, p.hits = s.base, bitmap{}
		o.charge(-s.mark(p.span, &p.hits))
		if p.hits.next(max(ref, s.base)-s.base) < segmentSize {
			p.known = min(p.known, s.base+segmentSize-1)
			return
		}
	}
	p.hits = bitmap{}
}

// next returns the first ref at or after ref that is in the span, or is past what p knows.
func (p *probe) next(ref Ref) Ref {
	if i := p.hits.next(max(ref, p.base) - p.base); i < segmentSize {
		return p.base + i
	}
	return p.known + 1
}
