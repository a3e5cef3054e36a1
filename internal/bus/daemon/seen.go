package daemon

import (
	"math/bits"
	"slices"
	"sort"
)

// maxSpans bounds the memory for a source of which a daemon gets only some messages.
const maxSpans = 256

// seen is the set of one source's message numbers that a daemon has accepted.
// It forgets the oldest; a copy that then gets through is stopped by the subscriber.
type seen struct {
	spans []span // ascending, and never touching
}

// A span is the numbers from start up to, but without, end.
type span struct{ start, end uint64 }

// add takes the numbers first+i for each bit i of mask. It returns those that are
// new, and of these the ones that lie below a number accepted earlier.
func (s *seen) add(first, mask uint64) (fresh, late uint64) {
	for mask != 0 {
		place := bits.TrailingZeros64(mask)
		n := first + uint64(place)
		if last := len(s.spans) - 1; last < 0 || n >= s.spans[last].end {
			length := bits.TrailingZeros64(^(mask >> place))
			run := (uint64(1)<<length - 1) << place
			s.insert(last+1, span{n, n + uint64(length)})
			fresh, mask = fresh|run, mask&^run
			continue
		}
		bit := uint64(1) << place
		if i := s.after(n); n < s.spans[i].start {
			if i > 0 || len(s.spans) < maxSpans {
				late |= bit
			}
			s.insert(i, span{n, n + 1})
			fresh |= bit
		}
		mask &^= bit
	}
	return fresh, late
}

func (s *seen) has(n uint64) bool {
	i := s.after(n)
	return i < len(s.spans) && s.spans[i].start <= n
}

// after returns the index of the first span that ends above n.
func (s *seen) after(n uint64) int {
	return sort.Search(len(s.spans), func(i int) bool { return s.spans[i].end > n })
}

func (s *seen) insert(i int, added span) {
	joinsPrevious := i > 0 && s.spans[i-1].end == added.start
	joinsNext := i < len(s.spans) && s.spans[i].start == added.end
	switch {
	case joinsPrevious && joinsNext:
		s.spans[i-1].end = s.spans[i].end
		s.spans = slices.Delete(s.spans, i, i+1)
	case joinsPrevious:
		s.spans[i-1].end = added.end
	case joinsNext:
		s.spans[i].start = added.start
	default:
		if s.spans = slices.Insert(s.spans, i, added); len(s.spans) > maxSpans {
			s.spans = s.spans[1:]
		}
	}
}
