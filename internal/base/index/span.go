package index

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/tuple"
)

// A class is a way to order values. Text that spells a number or a time is in two.
type class uint8

const (
	numbers class = iota
	times
	texts
	elements // the terms of a field, with all those of a long list
)

// A sortKey keeps the order of the values of one class, though close ones may share a key.
type sortKey struct {
	rank uint64
	text string
}

// keyText is how much of a text its key holds.
const keyText = 128

// topKey is above every key, since text is valid UTF-8.
var topKey = sortKey{math.MaxUint64, "\xff"}

func (k sortKey) compare(l sortKey) int {
	if k.rank != l.rank {
		return cmp.Compare(k.rank, l.rank)
	}
	return strings.Compare(k.text, l.text)
}

// next returns the least key above k.
func (k sortKey) next() sortKey { return sortKey{k.rank, k.text + "\x00"} }

// keyOf returns the key of v if v is in the class, and whether only equal values share it.
func keyOf(c class, v tuple.Value) (k sortKey, exact, ok bool) {
	text, isText := v.Text()
	switch c {
	case numbers:
		f, ok := v.Float()
		if isText {
			var n codec.Number
			n, ok = codec.ParseNumber(text)
			f = n.Float()
		}
		return sortKey{rank: floatRank(f)}, math.Abs(f) < 1<<53, ok
	case times:
		at, ok := v.Time()
		if isText {
			at, ok = codec.ParseTime(text)
		}
		since := at.Sub(time.Unix(0, 0)) // It saturates.
		return sortKey{rank: uint64(since) ^ 1<<63}, since != math.MinInt64 && since != math.MaxInt64, ok
	default:
		var head [8]byte
		copy(head[:], text)
		return sortKey{binary.BigEndian.Uint64(head[:]), text[:min(len(text), keyText)]}, len(text) < keyText, isText
	}
}

func floatRank(f float64) uint64 {
	if f < 0 {
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | 1<<63 // which also makes -0 into 0
}

// A span is the keys of one class from low up to high, which is left out.
type span struct {
	class     class
	low, high sortKey
}

func (s *span) narrow(to span) {
	if to.low.compare(s.low) > 0 {
		s.low = to.low
	}
	if to.high.compare(s.high) < 0 {
		s.high = to.high
	}
}

// spansOf follows the rules of package tuple: an operand that is a number compares
// with numbers alone, and any other as a time if both sides are one, or else as text.
func spansOf(op tuple.Op, operand tuple.Value) (spans []span) {
	for _, c := range [...]class{numbers, times, texts} {
		k, exact, ok := keyOf(c, operand)
		if !ok {
			continue
		}
		s := span{class: c, high: topKey}
		switch {
		case op == tuple.Less && exact:
			s.high = k
		case op == tuple.Less, op == tuple.LessOrEqual:
			s.high = k.next()
		case op == tuple.Greater && exact:
			s.low = k.next()
		default:
			s.low = k
		}
		if spans = append(spans, s); c == numbers {
			break
		}
	}
	return spans
}

// termSpan returns the span of elements that holds one term.
func termSpan(t Term) span {
	k := sortKey{rank: uint64(t)}
	return span{elements, k, k.next()}
}
