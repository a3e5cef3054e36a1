package machine

import (
	"context"
	"errors"
	"slices"

	"github.com/djinn/djinn/internal/store/wire"
)

// A search is the state of a queue whose oldest match is too far in for a log entry
// to find. The leader looks for it outside the log, and logs its [Findings].
//
// Tuples never change, so what did not match stays so. Findings are outdated only by a match
// that is written or comes back meanwhile, and the search notes the oldest of those.
type search struct {
	// Round is a serial number. It names the search, which covers the tuples before it.
	Round uint64
	// After is the serial number up to which no tuple concerned the queue when the round began.
	After uint64
	// Noticed is the oldest match that has come to concern it since, or endless.
	Noticed uint64
}

// Findings are the result of one round of a search.
type Findings struct {
	Round uint64
	// Matches are the serial numbers, rising, of the tuples that the waiters could have.
	Matches []uint64 `djinn:"matches,omitempty"`
	// Reached is where the leader stopped because it had enough, or 0 if it went to the end.
	Reached uint64 `djinn:"reached,omitempty"`
	// Held is the oldest match that they could not have, but that may return.
	Held uint64 `djinn:"held,omitempty"`
}

const (
	// maxFindings bounds the matches of one round.
	maxFindings = 4096
	// spareFindings are logged beyond what the waiters need, if they come cheap, in case others take some first.
	spareFindings = 64
)

// errNeedsSearch is how an attempt says that it has to wait for a search.
var errNeedsSearch = errors.New("the operation needs a search")

// startSearch starts a round for q, in place of any other.
func (m *Machine) startSearch(q *queue, after uint64) {
	m.setSearch(q, &search{Round: m.nextSerial(), After: after, Noticed: endless})
}

func (m *Machine) setSearch(q *queue, s *search) {
	m.dropSearch(q)
	if q.search = s; s != nil {
		m.searches[s.Round] = q
		m.SearchesChanged.Notify()
	}
	q.file()
}

func (m *Machine) dropSearch(q *queue) {
	if q.search != nil {
		delete(m.searches, q.search.Round)
		m.SearchesChanged.Notify()
	}
}

// isSearchedFor reports whether op would join a queue that has a search.
func (sp *space) isSearchedFor(op *wire.Op) bool {
	if sp == nil || sp.searchers.Len() == 0 {
		return false
	}
	q := sp.queues[queueKey(op)]
	return q != nil && q.search != nil
}

// concerns reports whether a match is one that q could have, or would wait for.
func (q *queue) concerns(st *storedTuple) bool { return q.wanted().usable(st) || q.waitsFor(st) }

// notice notes a match that has changed during q's search.
func (q *queue) notice(st *storedTuple) {
	if q.concerns(st) {
		q.search.Noticed = min(q.search.Noticed, st.serial)
	}
}

// applyFindings serves a queue from what the leader found, as far as that still holds.
func (m *Machine) applyFindings(f *Findings) error {
	q := m.searches[f.Round]
	switch {
	case q == nil:
		return nil
	case m.effort.handed >= 2*maxHanded:
		return wire.ErrAgain
	case m.unsettled[q.space.name] > 0:
		m.startSearch(q, min(q.search.After, q.search.Noticed-1))
		return nil
	}
	// Every tuple up to known that could serve the queue is among matches.
	noticed, known := q.search.Noticed, q.search.Noticed
	if f.Reached != 0 {
		known = min(known, f.Reached)
	}
	var matches []*storedTuple
	for _, serial := range append(slices.Clip(f.Matches), f.Held, noticed) {
		if st := q.space.tupleNumbered(serial); st != nil && serial <= known {
			matches = append(matches, st)
		}
	}
	matches = oldestFirst(matches)
	if m.serve(q, matches, known != endless); len(q.waiters) == 0 {
		return nil
	}

	after := known
	if i := slices.IndexFunc(matches, q.concerns); i >= 0 {
		if known == endless {
			m.setSearch(q, nil)
			return nil
		}
		after = matches[i].serial - 1
	}
	if f.Held != 0 {
		after = min(after, f.Held-1) // The leader passed over any that came after it.
	}
	m.review(q, after)
	return nil
}

// review settles what becomes of a queue that no tuple up to a serial number concerns.
// Its waiters are served, told that nothing matches, left to wait, or searched for.
func (m *Machine) review(q *queue, after uint64) {
	for len(q.waiters) > 0 {
		w, want, h := q.first(), q.wanted(), haul{}
		if want.after = after; m.mayLook(&w.op) && m.effort.handed < 2*maxHanded {
			h = m.look(q.space, want, false)
		}
		if h.complete() && h.stored != nil {
			m.answer(w, h.stored)
			continue
		}
		if h.complete() && w.op.Wait == wire.IfExists {
			h = m.look(q.space, want.mayReturn(w.work), false)
		}
		switch {
		case !h.complete():
			m.startSearch(q, min(after, m.serial))
		case w.op.Wait == wire.Block || h.stored != nil:
			m.setSearch(q, nil)
		default:
			for len(q.waiters) > 0 {
				m.failWaiter(q.first(), wire.ErrNoMatch)
			}
		}
		return
	}
}

// Searches returns the rounds that wait for [Machine.Search].
func (m *Machine) Searches() map[uint64]bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return keysOf(m.searches)
}

// Search does one round of a search, while commands go on being applied. The leader
// logs the result, which is nil if the round is no longer wanted or ctx has ended.
func (m *Machine) Search(ctx context.Context, round uint64) *Findings {
	m.mu.RLock()
	defer m.mu.RUnlock()
	q := m.searches[round]
	if q == nil {
		return nil
	}
	f, s := &Findings{Round: round}, m.newScan(ctx, q.space)
	if s.awaitSettled(); m.searches[round] != q {
		return nil
	}
	want, need := q.wanted(), 1
	if q.first().op.Kind != wire.Read {
		need = 0
		for _, w := range q.waiters[:min(len(q.waiters), maxFindings)] {
			need = min(need+min(limitOf(&w.op), maxFindings), maxFindings)
		}
	}
	work, ifExists := q.first().work, q.first().op.Wait == wire.IfExists
	want.after, want.through, want.inView = q.search.After, round, !ifExists
	for _, t := range want.templates {
		var found []uint64
		s.walk(t, want, func(st *storedTuple) {
			if want.usable(st) {
				found = append(found, st.serial)
			} else if ifExists && !st.gone() && st.mayReturn(work) && (f.Held == 0 || st.serial < f.Held) {
				f.Held = st.serial
			}
		}, func() bool { return len(found) >= need })
		if f.Matches = append(f.Matches, found...); len(found) >= need {
			want.through = found[min(len(found), need+spareFindings)-1]
			f.Reached = want.through
		}
	}
	slices.Sort(f.Matches)
	f.Matches = slices.DeleteFunc(slices.Compact(f.Matches), func(serial uint64) bool { return serial > want.through })
	if len(f.Matches) > maxFindings {
		f.Matches, f.Reached = f.Matches[:maxFindings], f.Matches[maxFindings-1]
	}
	if !s.goesOn() {
		return nil
	}
	return f
}
