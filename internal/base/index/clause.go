package index

import (
	"slices"

	"github.com/djinn/djinn/tuple"
)

// A Clause is something that every match of a query has, and that an index can
// look up: a type, a value of a field, or a range of them. Every entry has the zero Clause.
type Clause struct {
	term    Term // 0 for a range
	name    string
	kind    clauseKind
	operand tuple.Value // of "="
	spans   []span      // of a range: the field has a key in one of these
}

type clauseKind uint8

const (
	ofNothing clauseKind = iota
	ofType
	ofTerm  // the field has the term
	ofValue // the field has the term, or a long list that may hold the value
	ofRange
)

// TypeClause returns the clause that a type and all of its subtypes have.
func TypeClause(name string) Clause { return Clause{kind: ofType, name: name, term: TypeTerm(name)} }

// AppendConditionClauses appends the clauses of every tuple that meets c.
func AppendConditionClauses(dst []Clause, c tuple.Condition) []Clause {
	if typ := c.TupleType(); typ != "" {
		dst = append(dst, TypeClause(typ))
	}
	switch c.Op() {
	case tuple.Equal:
		kind := ofValue
		if c.Operand().Kind() == tuple.KindList {
			kind = ofTerm
		}
		for _, term := range appendFieldTerms(make([]Term, 0, shortList), c.Field(), c.Operand()) {
			dst = append(dst, Clause{kind: kind, name: c.Field(), term: term, operand: c.Operand()})
		}
	case tuple.Less, tuple.LessOrEqual, tuple.Greater, tuple.GreaterOrEqual:
		dst = append(dst, Clause{kind: ofRange, name: c.Field(), spans: spansOf(c.Op(), c.Operand())})
	}
	return dst
}

// AppendTemplateClauses appends the clauses of every tuple that matches t. The
// bounds that t puts on one field make one clause.
func AppendTemplateClauses(dst []Clause, t tuple.Template) []Clause {
	start := len(dst)
	if typ := t.Type(); typ != "" {
		dst = append(dst, TypeClause(typ))
	}
	for _, c := range t.Conditions() {
		n := len(dst)
		if dst = AppendConditionClauses(dst, c); len(dst) == n {
			continue
		}
		last := &dst[len(dst)-1]
		if i := slices.IndexFunc(dst[start:n], last.joins); i >= 0 {
			for j, s := range last.spans {
				dst[start+i].spans[j].narrow(s)
			}
			dst = dst[:len(dst)-1]
		}
	}
	return dst
}

// joins reports whether c and d are ranges of one field that compare in the same way.
func (c *Clause) joins(d Clause) bool {
	return c.kind == ofRange && d.kind == ofRange && c.name == d.name &&
		slices.EqualFunc(c.spans, d.spans, func(a, b span) bool { return a.class == b.class })
}

// IsRange reports whether only a [Search] with Values can look c up.
func (c Clause) IsRange() bool { return c.kind == ofRange }

// IsField reports whether Covers has to read the fields of a tuple.
func (c Clause) IsField() bool { return c.kind == ofTerm || c.kind == ofValue }

// Covers reports whether t is among the candidates of c in every process. One
// process may be given others besides, whose terms collide there.
func (c Clause) Covers(t tuple.Tuple) bool {
	if !c.IsField() {
		return c.kind != ofType || t.Is(c.name)
	}
	v, _ := t.Get(c.name)
	terms := appendFieldTerms(make([]Term, 0, shortList), c.name, v)
	return slices.Contains(terms, c.term) || c.kind == ofValue && slices.Contains(terms, longListTerm(c.name))
}

// Estimate returns about how many candidates c has.
func (x *Index[V]) Estimate(c Clause) int {
	switch c.kind {
	case ofType, ofTerm:
		return x.count(c.term)
	case ofValue:
		return x.count(c.term) + x.count(longListTerm(c.name))
	default:
		return x.Len()
	}
}
