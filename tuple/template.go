package tuple

import (
	"cmp"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
)

// Template selects the tuples of one type, subtypes included, that meet all of
// its conditions. The zero Template matches every tuple.
type Template struct {
	typ        string
	conditions []Condition
	err        error
}

// Type returns the template for tuples of a type, or of any type if name is "".
func Type(name string) Template {
	if name == "" {
		return Template{}
	}
	return Template{typ: name, err: checkType(name)}
}

// Where returns the template for tuples of any type that meet the conditions.
func Where(conditions ...string) Template { return Template{}.Where(conditions...) }

// Where returns t with more conditions, written as for [ParseCondition].
func (t Template) Where(conditions ...string) Template {
	if t = t.admit(len(conditions)); t.err != nil {
		return t
	}
	parsed := make([]Condition, len(conditions))
	for i, text := range conditions {
		if parsed[i], t.err = ParseCondition(text); t.err != nil {
			return t
		}
	}
	return t.And(parsed...)
}

// And returns t with more conditions.
func (t Template) And(conditions ...Condition) Template {
	t = t.admit(len(conditions))
	for _, c := range conditions {
		t.err = cmp.Or(t.err, c.Err())
	}
	if t.err == nil {
		t.conditions = slices.Concat(t.conditions, conditions)
	}
	return t
}

func (t Template) admit(more int) Template {
	if n := len(t.conditions) + more; t.err == nil && n > MaxConditions {
		t.err = fault.Limit("conditions", n, MaxConditions)
	}
	return t
}

// Err returns the first error met in building t. A template with an error
// matches nothing and cannot be sent.
func (t Template) Err() error { return t.err }

// Type returns the tuple type that t asks for, or "" for any.
func (t Template) Type() string { return t.typ }

// Conditions returns a copy of t's conditions.
func (t Template) Conditions() []Condition { return slices.Clone(t.conditions) }

// Matches reports whether candidate is of t's type and meets every condition.
func (t Template) Matches(candidate Tuple) bool {
	typ, fields := candidate.open()
	if t.err != nil || typ == "" || !isA(typ, t.typ) {
		return false
	}
	for _, c := range t.conditions {
		if !c.rule.holds(typ, fields) {
			return false
		}
	}
	return true
}

// String returns the type, or "*" for any, and then the conditions.
func (t Template) String() string {
	if t.err != nil {
		return "<" + t.err.Error() + ">"
	}
	words := []string{cmp.Or(t.typ, "*")}
	for _, c := range t.conditions {
		words = append(words, c.String())
	}
	return strings.Join(words, " ")
}
