package index

import (
	"cmp"

	"github.com/tidwall/btree"
)

// A sortedSet is a B-tree. Go compiles every method of a generic type again in
// each package that can reach the type, through private fields and inlined
// functions too. The interface and go:noinline spare all of Djinn's importers that.
type sortedSet[T any] interface {
	Set(item T) (old T, replaced bool)
	Load(item T) (old T, replaced bool)
	Delete(item T) (old T, found bool)
	Ascend(from T, visit func(T) bool)
	Scan(visit func(T) bool)
	Len() int
}

//go:noinline
func newPostings() sortedSet[posting] {
	return btree.NewBTreeGOptions(func(a, b posting) bool {
		order := a.compare(b.sortKey)
		return order < 0 || order == 0 && a.offset < b.offset
	}, btree.Options{NoLocks: true})
}

//go:noinline
func newIntervalEnds() sortedSet[intervalEnd] {
	return btree.NewBTreeGOptions(func(a, b intervalEnd) bool {
		return cmp.Or(a.compareNode(b), cmp.Compare(a.reach, b.reach), cmp.Compare(a.ref, b.ref)) < 0
	}, btree.Options{NoLocks: true})
}
