package catalog

import (
	"iter"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/tuple"
)

// Listed is what a Table holds: a pointer to something that embeds an Item or a Packed.
type Listed interface{ Listing(*Room) *Item }

// Listing returns it.
func (it *Item) Listing(*Room) *Item { return it }

// A Table is a set of items, by ID and indexed. The zero Table is empty. Any
// number of readers may use it at once, or one writer.
type Table[V Listed] struct {
	byID  map[uuid.UUID]indexed[V]
	index index.Index[V]
	terms []index.Term // the writer's scratch space
}

type indexed[V any] struct {
	value V
	ref   index.Ref
}

// Len counts the items.
func (t *Table[V]) Len() int { return len(t.byID) }

// Get returns the item with an ID.
func (t *Table[V]) Get(id uuid.UUID) (v V, ok bool) {
	found, ok := t.byID[id]
	return found.value, ok
}

// Put adds v in place of any item with its ID. Its item must not change afterwards.
func (t *Table[V]) Put(v V) {
	room := BorrowRoom()
	defer room.Release()
	it := v.Listing(room)
	t.Remove(it.ID)
	if t.byID == nil {
		t.byID = map[uuid.UUID]indexed[V]{}
	}
	t.terms = it.appendTerms(t.terms[:0])
	t.byID[it.ID] = indexed[V]{v, t.index.Add(v, t.terms)}
}

// Remove drops the item with an ID, if there is one.
func (t *Table[V]) Remove(id uuid.UUID) {
	if old, ok := t.byID[id]; ok {
		room := BorrowRoom()
		defer room.Release()
		t.terms = old.value.Listing(room).appendTerms(t.terms[:0])
		t.index.Remove(old.ref, t.terms)
		delete(t.byID, id)
	}
}

// Select yields the items that q matches, least recently put first.
func (t *Table[V]) Select(q *Query) iter.Seq[V] {
	return func(yield func(V) bool) { t.each(q, yield) }
}

// each is a method, since in a closure the compiler would move all that the caller's loop uses to the heap.
func (t *Table[V]) each(q *Query, yield func(V) bool) {
	room := BorrowRoom()
	defer room.Release()
	if q.ID != uuid.Nil {
		onlyID := len(q.Types)+len(q.Conditions)+len(q.Having) == 0
		if v, ok := t.Get(q.ID); ok && (onlyID || q.Matches(v.Listing(room))) {
			yield(v)
		}
		return
	}
	clauses := q.appendClauses(make([]index.Clause, 0, 4))
	proven := t.proven(q, clauses, room)
	for ref, v := range t.index.Search(index.Search[V]{
		Clauses: clauses,
		Values:  func(v V, field string, visit func(tuple.Value)) { v.Listing(room).visitValues(field, visit) },
	}) {
		if (ref <= proven || q.Matches(v.Listing(room))) && !yield(v) {
			return
		}
	}
}
