package catalog

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/tuple"
)

// NameField is the bare field that also stands for an item's name.
const NameField = "name"

// A Query selects items. Every part that is set must hold.
type Query struct {
	ID    uuid.UUID `djinn:"id,omitempty"`
	Types []string  `djinn:"types,omitempty"`
	// Conditions with no tuple type may each hold in any tuple. Those that name
	// one type must hold in a single tuple. An absent field is one that no tuple has,
	// unless other conditions single out a tuple of its type.
	Conditions []tuple.Condition `djinn:"conditions,omitempty"`
	// Having holds templates that must each match some tuple.
	Having []tuple.Template `djinn:"having,omitempty"`
}

// Validate reports what is wrong with a query.
func (q *Query) Validate() error {
	if len(q.Types) > maxTypes {
		return fault.Limit("service types", len(q.Types), maxTypes)
	}
	conditions := len(q.Conditions)
	for _, template := range q.Having {
		if err := template.Err(); err != nil {
			return err
		}
		conditions += max(len(template.Conditions()), 1)
	}
	if conditions > tuple.MaxConditions {
		return fault.Limit("conditions", conditions, tuple.MaxConditions)
	}
	for _, name := range q.Types {
		if err := CheckType(name); err != nil {
			return err
		}
	}
	for _, c := range q.Conditions {
		if err := c.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Matches reports whether the query selects it.
func (q *Query) Matches(it *Item) bool {
	if q.ID != uuid.Nil && q.ID != it.ID {
		return false
	}
	for _, wanted := range q.Types {
		if !it.Is(wanted) {
			return false
		}
	}
	for _, c := range q.Conditions {
		if !q.holds(c, it) {
			return false
		}
	}
	for _, template := range q.Having {
		if !slices.ContainsFunc(it.Attributes, template.Matches) {
			return false
		}
	}
	return true
}

func (q *Query) holds(c tuple.Condition, it *Item) bool {
	if c.Op() == tuple.Absent && !q.singlesOut(c.TupleType()) {
		return !it.has(c.TupleType(), c.Field())
	}
	if c.TupleType() == "" {
		return c.Field() == NameField && it.Name != "" && c.MatchesText(it.Name) ||
			slices.ContainsFunc(it.Attributes, c.Matches)
	}
	return slices.ContainsFunc(it.Attributes, func(t tuple.Tuple) bool { return q.holdsAll(c.TupleType(), t) })
}

// singlesOut reports whether some condition needs a tuple of the type to be there.
func (q *Query) singlesOut(tupleType string) bool {
	return tupleType != "" && slices.ContainsFunc(q.Conditions, func(c tuple.Condition) bool {
		return c.TupleType() == tupleType && c.Op() != tuple.Absent
	})
}

// has reports whether the field is in a tuple of the type or, for "", anywhere.
func (it *Item) has(tupleType, field string) bool {
	return tupleType == "" && field == NameField && it.Name != "" || slices.ContainsFunc(it.Attributes, func(t tuple.Tuple) bool {
		_, ok := t.Get(field)
		return ok && (tupleType == "" || t.Is(tupleType))
	})
}

// holdsAll reports whether t meets every condition that names tupleType.
func (q *Query) holdsAll(tupleType string, t tuple.Tuple) bool {
	for _, c := range q.Conditions {
		if c.TupleType() == tupleType && !c.Matches(t) {
			return false
		}
	}
	return true
}

// Is reports whether one of the item's types is serviceType or a subtype of it.
func (it *Item) Is(serviceType string) bool {
	return slices.ContainsFunc(it.Types, func(name string) bool { return isA(name, serviceType) })
}

func isA(name, super string) bool {
	rest, ok := strings.CutPrefix(name, super)
	return ok && (rest == "" || rest[0] == '/')
}

func (q *Query) appendClauses(clauses []index.Clause) []index.Clause {
	for _, name := range q.Types {
		clauses = append(clauses, index.TypeClause(name))
	}
	for _, c := range q.Conditions {
		if c.Op() != tuple.Absent { // A match need have no tuple of its type.
			clauses = index.AppendConditionClauses(clauses, c)
		}
	}
	for _, template := range q.Having {
		clauses = index.AppendTemplateClauses(clauses, template)
	}
	return clauses
}

// visitValues calls visit with each value that a condition on field is tested against.
func (it *Item) visitValues(field string, visit func(tuple.Value)) {
	if field == NameField {
		if name, err := tuple.ValueOf(it.Name); err == nil {
			visit(name)
		}
	}
	for _, attribute := range it.Attributes {
		if v, ok := attribute.Get(field); ok {
			visit(v)
		}
	}
}

func (it *Item) appendTerms(terms []index.Term) []index.Term {
	for _, name := range it.Types {
		terms = index.AppendTypeTerms(terms, name)
	}
	terms = append(terms, index.TextTerm(NameField, it.Name))
	for _, attribute := range it.Attributes {
		terms = index.AppendTerms(terms, attribute)
	}
	return terms
}
