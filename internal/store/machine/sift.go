package machine

import (
	"context"
	"runtime"
	"slices"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

const (
	// crowd is how many queues a tuple must be tested against before that is done outside the log.
	crowd = 256
	// maxSiftedBytes bounds what sifting adds to a command. Tuples past that are tested in the log.
	maxSiftedBytes = 1 << 20
)

// A Sifting says which waiters the tuples of a batch match. No index tells apart waiters that
// differ only in ~ or !=, so the leader tests them before it logs the batch. It saves work, and changes no result.
type Sifting struct {
	// Through is a serial number. Every queue whose first waiter is that old has been tested.
	Through uint64
	Keys    []codec.Raw // of queues
	Tuples  []SiftedTuple
}

// A SiftedTuple is one tuple of one write, by their places, with the places in Keys of its queues.
type SiftedTuple struct {
	Op, Tuple int
	Queues    []int `djinn:"queues,omitempty"`
}

// isUnindexed reports whether a template has a condition that only a test can decide.
func isUnindexed(t tuple.Template) bool {
	return slices.ContainsFunc(t.Conditions(), func(c tuple.Condition) bool { return c.Op() == tuple.Regexp || c.Op() == tuple.NotEqual }) ||
		catalog.HasLaterOperator(t)
}

func (m *Machine) countUnindexed(op *wire.Op, change int) {
	if slices.ContainsFunc(op.Templates, isUnindexed) {
		m.unindexed += change
	}
}

// Crowded reports whether Sift may have anything to say. It takes no lock.
func (m *Machine) Crowded() bool { return m.crowded.Load() }

// Sift tests the tuples that ops write, while commands go on being applied, and
// calls tested after each. It returns nil if the log can afford to test them.
func (m *Machine) Sift(ctx context.Context, ops []wire.Op, tested func()) *Sifting {
	s, places, size := &Sifting{Through: m.Serial()}, map[codec.Raw]int{}, 0
	var candidates []candidate
	for i, op := range ops {
		for j := 0; op.Kind == wire.Write && j < len(op.Tuples) && size < maxSiftedBytes; j++ {
			candidates = m.appendCandidates(candidates[:0], op.Space, op.Tuples[j])
			if len(candidates) < crowd {
				continue
			}
			if wake.Send(ctx, m.scanning, struct{}{}) != nil {
				return nil
			}
			candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return !matchesAny(c.templates, op.Tuples[j]) })
			runtime.Gosched()
			<-m.scanning
			tested()

			sifted := SiftedTuple{Op: i, Tuple: j}
			for _, c := range candidates {
				if _, known := places[c.key]; !known {
					places[c.key], s.Keys, size = len(s.Keys), append(s.Keys, c.key), size+len(c.key)
				}
				sifted.Queues = append(sifted.Queues, places[c.key])
			}
			if size += 32 + 5*len(candidates); size < maxSiftedBytes {
				s.Tuples = append(s.Tuples, sifted)
			} else {
				s.Keys = s.Keys[:s.keysInUse()]
			}
		}
	}
	if s.Tuples == nil {
		return nil
	}
	return s
}

func (s *Sifting) keysInUse() (n int) {
	for _, t := range s.Tuples {
		for _, place := range t.Queues {
			n = max(n, place+1)
		}
	}
	return n
}

// A candidate is what Sift needs of a queue, and can read without the lock.
type candidate struct {
	key       codec.Raw
	templates []tuple.Template
}

func (m *Machine) appendCandidates(candidates []candidate, space string, t tuple.Tuple) []candidate {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if sp := m.spaces[space]; sp != nil {
		for _, in := range sp.interests() {
			in.Visit(t, func(q *queue) { candidates = append(candidates, candidate{q.key, q.first().op.Templates}) })
		}
	}
	return candidates
}

// A sieve is the sifting of the batch that is being applied.
type sieve struct {
	*Sifting
	op     int              // the place of the operation that is running
	queues map[[2]int][]int // by the places of a write and of its tuple
	// later holds, for each space that has been written to, the queues that the leader did not test.
	later   map[*space]*interest
	written []*storedTuple
}

// A shortlist is all the queues that a tuple may match.
type shortlist struct {
	matches []*queue
	later   *interest
}

func newSieve(s *Sifting) sieve {
	if s == nil {
		return sieve{}
	}
	queues := make(map[[2]int][]int, len(s.Tuples))
	for _, t := range s.Tuples {
		queues[[2]int{t.Op, t.Tuple}] = t.Queues
	}
	return sieve{Sifting: s, queues: queues, later: map[*space]*interest{}}
}

// shortlist gives st, which is at a place in the running write, its shortlist if it was sifted.
func (s *sieve) shortlist(st *storedTuple, place int) {
	places, sifted := s.queues[[2]int{s.op, place}]
	if !sifted {
		return
	}
	sp := st.space
	if s.later[sp] == nil {
		s.later[sp] = new(interest)
		for _, q := range sp.queues {
			s.note(q)
		}
	}
	list := &shortlist{later: s.later[sp]}
	for _, place := range places {
		if q := sp.queues[s.Keys[place]]; q != nil {
			list.matches = append(list.matches, q)
		}
	}
	st.tie().shortlist, s.written = list, append(s.written, st)
}

// note files a queue that the leader did not test.
func (s *sieve) note(q *queue) {
	if later := s.later[q.space]; later != nil && q.rank() > s.Through {
		later.Add(q, q.first().op.Templates)
	}
}

// close ends the batch. Its shortlists would miss the queues that come after.
func (s *sieve) close() {
	for _, st := range s.written {
		st.ties.shortlist = nil
	}
	*s = sieve{}
}

// visit calls f at least once for each of in's queues that st matches, and perhaps for others.
func (in *interest) visit(st *storedTuple, f func(*queue)) {
	if st.ties == nil || st.ties.shortlist == nil {
		in.Visit(st.tuple, f)
		return
	}
	ifFiled := func(q *queue) {
		if _, filed := q.filings[in]; filed {
			f(q)
		}
	}
	for _, q := range st.ties.shortlist.matches {
		ifFiled(q)
	}
	st.ties.shortlist.later.Visit(st.tuple, ifFiled)
}
