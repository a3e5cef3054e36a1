package shape

import (
	"slices"

	"github.com/djinn/djinn/space"
)

// WithUnset adds to values an unset one for each name that they lack.
func WithUnset(values []space.Value, names []string) []space.Value {
	for _, name := range names {
		if !slices.ContainsFunc(values, func(v space.Value) bool { return v.Name == name }) {
			values = append(values, space.Value{Name: name})
		}
	}
	return values
}
