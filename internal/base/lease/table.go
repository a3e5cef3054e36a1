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
	byKey   map[K]*entry[K, V]
	queue   queue[K, V]
	granted uint64
}

type entry[K comparable, V any] struct {
	key     K
	value   V
	term    time.Duration
	expires time.Duration
	order   uint64 // breaks ties in expires
	index   int32
	graced  bool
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
	fresh := entry[K, V]{
		key: key, value: value, term: state.Term, expires: After(now, state.Remaining),
		order: t.granted, graced: state.Graced,
	}
	if e := t.byKey[key]; e != nil {
		fresh.index = e.index
		*e = fresh
		heap.Fix(&t.queue, int(e.index))
		return
	}
	if t.byKey == nil {
		t.byKey = map[K]*entry[K, V]{}
	}
	e := new(fresh)
	t.byKey[key] = e
	heap.Push(&t.queue, e)
}

// Get returns a lease that has not expired.
func (t *Table[K, V]) Get(key K, now time.Duration) (value V, state State, ok bool) {
	e := t.byKey[key]
	if e == nil || e.expires <= now {
		return value, state, false
	}
	return e.value, e.state(now), true
}

func (e *entry[K, V]) state(now time.Duration) State {
	state := State{Term: e.term, Remaining: e.expires - now, Graced: e.graced}
	if e.expires == Forever {
		state.Remaining = Forever
	}
	return state
}

// Renew makes a lease end term from now. It fails if the lease is unknown or has expired.
func (t *Table[K, V]) Renew(key K, term, now time.Duration) bool {
	e := t.byKey[key]
	if e == nil || e.expires <= now {
		return false
	}
	e.term, e.expires, e.graced = term, After(now, term), false
	heap.Fix(&t.queue, int(e.index))
	return true
}

// Remove drops a lease, expired or not.
func (t *Table[K, V]) Remove(key K) (value V, ok bool) {
	e := t.byKey[key]
	if e == nil {
		return value, false
	}
	delete(t.byKey, key)
	heap.Remove(&t.queue, int(e.index))
	return e.value, true
}

// Next returns the time of the first expiry, or Forever.
func (t *Table[K, V]) Next() time.Duration {
	if len(t.queue) == 0 {
		return Forever
	}
	return t.queue[0].expires
}

// Expire removes and yields the leases that have ended by now, earliest first.
// The loop may change the table.
func (t *Table[K, V]) Expire(now time.Duration) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for t.Next() <= now && t.Next() != Forever {
			e := t.queue[0]
			t.Remove(e.key)
			if !yield(e.key, e.value) {
				return
			}
		}
	}
}

// Grace is for a grantor that could not hear renewals for a while. It leaves
// each lease at least one term (at most MaxGrace), but only once per renewal, so
// a grantor that keeps restarting cannot keep a dead holder's lease alive.
func (t *Table[K, V]) Grace(now time.Duration) {
	for _, e := range t.queue {
		state := e.state(now).WithGrace()
		e.expires, e.graced = After(now, state.Remaining), state.Graced
	}
	heap.Init(&t.queue)
}

// A Saved is one lease as All reports it.
type Saved[K comparable, V any] struct {
	Key   K
	Value V
	State State
}

// All returns every lease, in the order granted.
func (t *Table[K, V]) All(now time.Duration) []Saved[K, V] {
	all := make([]Saved[K, V], 0, len(t.queue))
	for _, e := range slices.SortedFunc(slices.Values(t.queue), func(a, b *entry[K, V]) int { return cmp.Compare(a.order, b.order) }) {
		all = append(all, Saved[K, V]{e.key, e.value, e.state(now)})
	}
	return all
}
