// Package lease holds the rules of expiry. It does no I/O and reads no clock:
// time is a duration since any fixed moment, given by the caller.
package lease

import (
	"cmp"
	"container/heap"
	"iter"
	"math"
	"slices"
	"time"
)

const (
	// Forever is the term of a lease that never expires.
	Forever time.Duration = math.MaxInt64
	// MaxGrace is the most time that Grace gives.
	MaxGrace = 30 * time.Second
)

// State is what must be saved of a lease.
type State struct {
	Term      time.Duration
	Remaining time.Duration
	// Graced says that the lease has had its grace since it was last renewed.
	Graced bool
}

// WithGrace returns the state that Table.Grace would leave.
func (s State) WithGrace() State {
	if grace := min(s.Term, MaxGrace); !s.Graced && grace > s.Remaining {
		s.Remaining, s.Graced = grace, true
	}
	return s
}

// A Table holds leases by key. The zero value is empty. Equal calls give equal
// results, including the order of expiry, so replicas can share one.
type Table[K comparable, V any] struct {
	byKey   map[K]*lease[K, V]
	queue   queue[K, V]
	granted uint64

	// GraceEnds is MaxGrace past the last DeferGrace, or 0. Save it with the leases.
	GraceEnds time.Duration
}

type lease[K comparable, V any] struct {
	key     K
	value   V
	term    time.Duration
	expires time.Duration
	due     time.Duration // its place in the queue, which is expires unless Extend has moved that on
	order   uint64        // breaks ties in due
	index   int32
	graced  bool
}

func (l *lease[K, V]) endAt(expires time.Duration, graced bool) {
	l.expires, l.due, l.graced = expires, expires, graced
}

// After returns the time that is term after now, without overflowing.
func After(now, term time.Duration) time.Duration {
	if term == Forever || term > Forever-max(now, 0) {
		return Forever
	}
	return now + term
}

// Len counts the leases, including any that Expire has yet to collect.
func (t *Table[K, V]) Len() int { return len(t.queue) }

// Grant starts a lease, in place of any other under key.
func (t *Table[K, V]) Grant(key K, value V, term, now time.Duration) {
	t.Restore(key, value, State{Term: term, Remaining: term}, now)
}

// Restore is Grant for a saved lease. Restoring in the order of All keeps the order of expiry.
func (t *Table[K, V]) Restore(key K, value V, state State, now time.Duration) {
	t.granted++
	fresh := lease[K, V]{key: key, value: value, term: state.Term, order: t.granted}
	fresh.endAt(After(now, state.Remaining), state.Graced)
	if l := t.byKey[key]; l != nil {
		fresh.index = l.index
		*l = fresh
		heap.Fix(&t.queue, int(l.index))
		return
	}
	if t.byKey == nil {
		t.byKey = map[K]*lease[K, V]{}
	}
	l := new(fresh)
	t.byKey[key] = l
	heap.Push(&t.queue, l)
}

// Get returns a lease that has not expired.
func (t *Table[K, V]) Get(key K, now time.Duration) (value V, state State, ok bool) {
	l := t.byKey[key]
	if l == nil || t.ends(l) <= now {
		return value, state, false
	}
	graced := *l
	graced.expires = t.ends(l)
	return l.value, graced.state(now), true
}

// ends returns when l expires, with the grace that has been deferred. One
// that has been granted or renewed since lasts longer than that anyway.
func (t *Table[K, V]) ends(l *lease[K, V]) time.Duration {
	if l.graced || t.GraceEnds == 0 {
		return l.expires
	}
	return max(l.expires, t.GraceEnds-MaxGrace+min(l.term, MaxGrace))
}

// Peek returns what a lease holds, even if it has expired and Expire has yet to collect it.
func (t *Table[K, V]) Peek(key K) (value V, ok bool) {
	if l := t.byKey[key]; l != nil {
		return l.value, true
	}
	return value, false
}

func (l *lease[K, V]) state(now time.Duration) State {
	state := State{Term: l.term, Remaining: l.expires - now, Graced: l.graced}
	if l.expires == Forever {
		state.Remaining = Forever
	}
	return state
}

// Renew makes a lease end term from now. It fails if the lease is unknown or has expired.
func (t *Table[K, V]) Renew(key K, term, now time.Duration) bool {
	l := t.byKey[key]
	if l == nil || t.ends(l) <= now {
		return false
	}
	l.term = term
	l.endAt(After(now, term), false)
	heap.Fix(&t.queue, int(l.index))
	return true
}

// Extend is a cheaper Renew, which returns what the lease holds. It leaves the lease's place in the
// queue for Expire to correct, once for several renewals. So Next may be early, and differ between replicas.
func (t *Table[K, V]) Extend(key K, term, now time.Duration) (value V, ok bool) {
	l := t.byKey[key]
	if l == nil || t.ends(l) <= now {
		return value, false
	}
	if l.term, l.expires, l.graced = term, After(now, term), false; l.expires < l.due {
		l.due = l.expires
		heap.Fix(&t.queue, int(l.index))
	}
	return l.value, true
}

// Remove drops a lease, expired or not.
func (t *Table[K, V]) Remove(key K) (value V, ok bool) {
	l := t.byKey[key]
	if l == nil {
		return value, false
	}
	delete(t.byKey, key)
	heap.Remove(&t.queue, int(l.index))
	return l.value, true
}

// Next returns when Expire next has work, or Forever.
func (t *Table[K, V]) Next() time.Duration {
	if len(t.queue) == 0 {
		return Forever
	}
	return t.queue[0].due
}

// Expire removes and yields the leases that have ended by now, earliest first.
// The loop may change the table.
func (t *Table[K, V]) Expire(now time.Duration) iter.Seq2[K, V] {
	return t.ExpireSome(now, math.MaxInt)
}

// ExpireSome is Expire that looks at no more than most leases.
func (t *Table[K, V]) ExpireSome(now time.Duration, most int) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for left := most; left > 0 && t.Next() <= now && t.Next() != Forever; left-- {
			l := t.queue[0]
			if l.due < l.expires {
				l.due = l.expires
				heap.Fix(&t.queue, 0)
				continue
			}
			if ends := t.ends(l); ends > now {
				l.endAt(ends, true)
				heap.Fix(&t.queue, 0)
				continue
			}
			t.Remove(l.key)
			if !yield(l.key, l.value) {
				return
			}
		}
	}
}

// Grace is for a grantor that could not hear renewals for a while. It leaves
// each lease at least one term (at most MaxGrace), but only once per renewal, so
// a grantor that keeps restarting cannot keep a dead holder's lease alive.
func (t *Table[K, V]) Grace(now time.Duration) {
	for _, l := range t.queue {
		state := l.state(now).WithGrace()
		l.endAt(After(now, state.Remaining), state.Graced)
	}
	heap.Init(&t.queue)
}

// DeferGrace is Grace that visits no lease. Each gets its grace when its own term
// runs out, counted from the last DeferGrace before that.
func (t *Table[K, V]) DeferGrace(now time.Duration) { t.GraceEnds = After(now, MaxGrace) }

// A Saved is one lease as All reports it.
type Saved[K comparable, V any] struct {
	Key   K
	Value V
	State State
}

// Unordered yields every lease, at far less cost than All.
func (t *Table[K, V]) Unordered(now time.Duration) iter.Seq[Saved[K, V]] {
	return func(yield func(Saved[K, V]) bool) {
		for _, l := range t.queue {
			if !yield(Saved[K, V]{l.key, l.value, l.state(now)}) {
				return
			}
		}
	}
}

// All returns every lease, in the order granted.
func (t *Table[K, V]) All(now time.Duration) []Saved[K, V] {
	all := make([]Saved[K, V], 0, len(t.queue))
	for _, l := range slices.SortedFunc(slices.Values(t.queue), func(a, b *lease[K, V]) int { return cmp.Compare(a.order, b.order) }) {
		all = append(all, Saved[K, V]{l.key, l.value, l.state(now)})
	}
	return all
}
