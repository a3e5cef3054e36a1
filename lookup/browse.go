package lookup

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

// A Tally is one name or value, and the number of items that have it.
type Tally struct {
	Name  string `json:"name"`
	Items int    `json:"items"`
}

// BrowseTypes lists the most specific service types of the matching items that
// start with prefix, less the template's own types and their supertypes.
func (c *Client) BrowseTypes(ctx context.Context, template Template, prefix string) ([]Tally, error) {
	asked := catalog.Item{Types: template.query.Types}
	return c.browse(ctx, template, func(it Item) []string {
		return slices.DeleteFunc(slices.Clone(it.Types), func(name string) bool {
			hasSubtype := slices.ContainsFunc(it.Types, func(other string) bool { return strings.HasPrefix(other, name+"/") })
			return hasSubtype || asked.Is(name) || !strings.HasPrefix(name, prefix)
		})
	})
}

// BrowseAttributes lists the tuple types of the matching items' attributes, less
// those that the template names. Their subtypes are listed.
func (c *Client) BrowseAttributes(ctx context.Context, template Template) ([]Tally, error) {
	asked := map[string]bool{}
	for _, condition := range template.query.Conditions {
		asked[condition.TupleType()] = true
	}
	for _, having := range template.query.Having {
		asked[having.Type()] = true
	}
	return c.browse(ctx, template, func(it Item) (names []string) {
		for _, t := range it.Attributes {
			if !asked[t.Type()] {
				names = append(names, t.Type())
			}
		}
		return names
	})
}

// BrowseFields lists the names of the fields in the matching items' tuples of a type.
func (c *Client) BrowseFields(ctx context.Context, template Template, tupleType string) ([]Tally, error) {
	return c.browse(ctx, template, func(it Item) (names []string) {
		for _, t := range it.Attributes {
			if t.Is(tupleType) {
				for name := range t.Fields() {
					names = append(names, name)
				}
			}
		}
		return names
	})
}

// BrowseValues lists, as text, the values of a field such as "Location.room" in the matching items.
func (c *Client) BrowseValues(ctx context.Context, template Template, path string) ([]Tally, error) {
	tupleType, field := splitPath(path)
	return c.browse(ctx, template, func(it Item) (values []string) {
		for _, t := range it.Attributes {
			if value, ok := t.Get(field); ok && t.Is(tupleType) {
				values = append(values, value.String())
			}
		}
		return values
	})
}

// browse counts in merged items, since registrars' own counts would overlap.
func (c *Client) browse(ctx context.Context, template Template, namesOf func(Item) []string) ([]Tally, error) {
	items, err := c.Lookup(ctx, template)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, it := range items {
		names := namesOf(it)
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			counts[name]++
		}
	}
	var tallies []Tally
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		tallies = append(tallies, Tally{name, counts[name]})
	}
	return tallies, nil
}
