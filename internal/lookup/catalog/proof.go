package catalog

import (
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/tuple"
)

// proven returns a ref up to which every candidate of q matches it. The clauses are q's.
// It is 0 unless each part of q is a service type or a bare "=", and so stands alone as one clause.
func (t *Table[V]) proven(q *Query, clauses []index.Clause, room *Room) index.Ref {
	if len(q.Having) > 0 || len(clauses) != len(q.Types)+len(q.Conditions) {
		return 0
	}
	for _, c := range q.Conditions {
		if c.Op() != tuple.Equal || c.TupleType() != "" || c.Operand().Kind() >= tuple.KindList {
			return 0
		}
	}
	through := t.index.Last()
	for i, clause := range clauses {
		var part Query
		if j := i - len(q.Types); j < 0 {
			part.Types = q.Types[i : i+1]
		} else {
			part.Conditions = q.Conditions[j : j+1]
		}
		through = min(through, t.index.Proven(clause, func(v V) bool { return part.Matches(v.Listing(room)) }))
	}
	return through
}
