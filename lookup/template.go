package lookup

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/tuple"
)

// A Template selects items. The zero Template selects all. It is immutable, and
// keeps the first error met in building it, which any use of it returns.
type Template struct {
	query catalog.Query
	err   error
}

// Type returns the template for items that are of all these service types.
func Type(serviceTypes ...string) Template {
	t := Template{query: catalog.Query{Types: slices.DeleteFunc(slices.Clone(serviceTypes), func(s string) bool { return s == "" })}}
	return t.checked()
}

// ByID returns the template for one item.
func ByID(id uuid.UUID) Template { return Template{}.WithID(id) }

// Where returns the template for items of any type that meet the conditions.
func Where(conditions ...string) Template { return Template{}.Where(conditions...) }

// WithID returns t for the item with an ID alone. The zero UUID means any.
func (t Template) WithID(id uuid.UUID) Template {
	t.query.ID = id
	return t
}

// Where returns t with more conditions, such as "ppm>=20" or "Location.room=201".
// A bare field may be in any of an item's tuples, and "name" also stands for the
// item's name. Conditions that name one tuple type must hold in a single tuple.
// "!duplex?" selects the items that have that field in none of their tuples.
func (t Template) Where(conditions ...string) Template {
	parsed := tuple.Where(conditions...)
	t.err = cmp.Or(t.err, parsed.Err())
	return t.And(parsed.Conditions()...)
}

// And is Where for conditions made by [tuple.Compare].
func (t Template) And(conditions ...tuple.Condition) Template {
	t.query.Conditions = slices.Concat(t.query.Conditions, conditions)
	return t.checked()
}

// Having returns t for items that also have, for each of the templates, a tuple that matches it.
func (t Template) Having(templates ...tuple.Template) Template {
	t.query.Having = slices.Concat(t.query.Having, templates)
	return t.checked()
}

func (t Template) checked() Template {
	if t.err == nil {
		t.err = t.query.Validate()
	}
	return t
}

// Err returns the first error met in building t.
func (t Template) Err() error { return t.err }

// ID returns the ID that t asks for, or the zero UUID.
func (t Template) ID() uuid.UUID { return t.query.ID }

// Types returns the service types that t asks for.
func (t Template) Types() []string { return slices.Clone(t.query.Types) }

// Conditions returns the conditions given to Where and And.
func (t Template) Conditions() []tuple.Condition { return slices.Clone(t.query.Conditions) }

// Matches reports whether t selects the item.
func (t Template) Matches(it Item) bool { return t.err == nil && t.query.Matches((*catalog.Item)(&it)) }

// String describes t for people.
func (t Template) String() string {
	if t.err != nil {
		return "<" + t.err.Error() + ">"
	}
	words := []string{cmp.Or(strings.Join(t.query.Types, "+"), "*")}
	if t.query.ID != uuid.Nil {
		words = append(words, t.query.ID.String())
	}
	words = append(words, collect.Map(t.query.Conditions, tuple.Condition.String)...)
	for _, having := range t.query.Having {
		words = append(words, "("+having.String()+")")
	}
	return strings.Join(words, " ")
}
