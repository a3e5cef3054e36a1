package machine

import (
	"context"
	"runtime"
	"time"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/tuple"
)

const (
	// sliceTuples and sliceSteps bound the candidates that a scan tests at a time.
	sliceTuples, sliceSteps = 512, 4 * mostSteps
	// maxChases is how often a scan lets writers get ahead of it while it catches up.
	maxChases = 8
	// settlePause is how long a scan waits before it looks whether its space has settled.
	settlePause = 5 * time.Millisecond
)

// A scan reads one space outside the log. Its caller holds the machine's read lock,
// which the scan lets go of for all its slow work, so that Apply never waits long.
type scan struct {
	*Machine
	ctx    context.Context
	space  *space
	stored *index.Index[*storedTuple]
	// unread is the first of the space's changes that the scan has yet to see.
	unread *change
}

// A change is a link in the list of tuples that have come into view or left it.
// The last link is empty, and only scans keep the others.
type change struct {
	stored *storedTuple
	next   *change
}

func (sp *space) record(st *storedTuple) {
	if sp.followers.Load() > 0 {
		last := sp.changes
		sp.changes = new(change)
		last.stored, last.next = st, sp.changes
	}
}

func (m *Machine) newScan(ctx context.Context, sp *space) *scan {
	return &scan{Machine: m, ctx: ctx, space: sp, stored: sp.stored}
}

// followChanges starts the list that catchUp reads.
func (s *scan) followChanges() (stop func()) {
	s.unread = s.space.changes
	s.space.followers.Add(1)
	return func() { s.space.followers.Add(-1) }
}

// goesOn is false once the context has ended, or the space has been deleted, emptied or restored.
func (s *scan) goesOn() bool {
	return s.ctx.Err() == nil && s.spaces[s.space.name] == s.space && s.space.stored == s.stored
}

// outside runs work without the lock. Scans take turns, so that they leave processors for the log.
func (s *scan) outside(work func()) bool {
	s.mu.RUnlock()
	if wake.Send(s.ctx, s.scanning, struct{}{}) == nil {
		work()
		runtime.Gosched()
		<-s.scanning
	}
	s.mu.RLock()
	return s.goesOn()
}

// awaitSettled waits out a large commit, which reaches the space in parts.
func (s *scan) awaitSettled() {
	for s.unsettled[s.space.name] > 0 && s.goesOn() {
		s.mu.RUnlock()
		select {
		case <-time.After(settlePause):
		case <-s.ctx.Done():
		}
		s.mu.RLock()
	}
}

// A slice is candidates that are yet to be tested.
type slice struct {
	templates []tuple.Template
	price     price
	stored    []*storedTuple
	steps     int
}

func newSlice(templates ...tuple.Template) *slice {
	sl := &slice{templates: templates}
	for _, t := range templates {
		if p := priceOf(t); sl.price == 0 || p != 0 && p < sl.price {
			sl.price = p
		}
	}
	return sl
}

// add reports whether the slice is full.
func (sl *slice) add(st *storedTuple) bool {
	sl.stored, sl.steps = append(sl.stored, st), sl.steps+len(sl.templates)*sl.price.of(st)
	return len(sl.stored) == sliceTuples || sl.steps >= sliceSteps
}

// test empties a slice, and calls visit for each match.
func (s *scan) test(sl *slice, keepLock bool, visit func(*storedTuple)) {
	matches := sl.stored[:0]
	sift := func() {
		for _, st := range sl.stored {
			if matchesAny(sl.templates, st.tuple) {
				matches = append(matches, st)
			}
		}
	}
	if !keepLock && sl.steps > leastSteps {
		s.outside(sift)
	} else {
		sift()
	}
	for _, st := range matches {
		visit(st)
	}
	sl.stored, sl.steps = sl.stored[:0], 0
}

// walk calls visit, oldest first, for the matches of t between want's serial numbers, whoever holds them, though
// it may skip those held if want is inView. Between slices it stops if it has enough, which takes a match at least.
func (s *scan) walk(t tuple.Template, want wanted, visit func(*storedTuple), enough func() bool) {
	if !s.goesOn() {
		return
	}
	key := bookmarkKey(t)
	mark := s.space.bookmarks.get(key)
	after, end := max(want.after, mark.unmatched), min(want.through, s.serial)
	if want.inView {
		after = max(after, mark.held)
	}
	sl, long := newSlice(t), false
	testThrough := func(last uint64) {
		to := bookmark{last, last}
		s.test(sl, false, func(st *storedTuple) {
			if to.unmatched = min(to.unmatched, st.serial-1); !st.isHeld() {
				to.held = min(to.held, st.serial-1)
			}
			visit(st)
		})
		if long && s.goesOn() {
			s.space.bookmarks.advance(key, after, to)
		}
		after = last
	}
	for _, st := range s.stored.Search(index.Search[*storedTuple]{
		Clauses: index.AppendTemplateClauses(nil, t), After: s.space.refAt(after),
		Values: visitField, Room: s.hasRoomForOrders, Meter: s.orderBytes, Outside: s.outside,
	}) {
		if st.serial > want.through {
			break
		}
		if sl.add(st) {
			long = true
			if testThrough(st.serial); enough() || !s.goesOn() {
				return
			}
		}
	}
	testThrough(end)
}

func visitField(st *storedTuple, field string, visit func(tuple.Value)) {
	if v, ok := st.tuple.Get(field); ok {
		visit(v)
	}
}

// find is [space.find] in slices. What it found may have changed since.
func (s *scan) find(want wanted) haul {
	return want.gather(func(t tuple.Template) haul {
		h := haul{reached: endless}
		s.walk(t, want, func(st *storedTuple) {
			if !h.full(want.limit) && want.usable(st) {
				h.add(st, want.limit)
			}
		}, func() bool { return h.full(want.limit) })
		return h
	})
}

// catchUp calls visit for the matches that have changed, until it has seen every
// change while it held the lock. What the scan knows is then true of one instant.
func (s *scan) catchUp(templates []tuple.Template, visit func(*storedTuple)) {
	sl := newSlice(templates...)
	for chases := 0; ; chases++ {
		if s.awaitSettled(); !s.goesOn() || s.unread == s.space.changes {
			return
		}
		for last := s.space.changes; s.unread != last && s.goesOn(); s.unread = s.unread.next {
			if sl.add(s.unread.stored) || s.unread.next == last {
				s.test(sl, chases >= maxChases, visit)
			}
		}
	}
}
