package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/djinn/djinn/tuple"
)

// Precedence is positive if r is the one to show of two records of an item.
// Lookups and watches both go by it, so they agree.
//
// Of two copies of one state, one may have been stripped of loopback endpoints.
// A registrar that was restored from a copy may also give a version out twice.
func (r *Record) Precedence(other *Record) int {
	order := cmp.Or(r.Stamp.Compare(other.Stamp), cmp.Compare(len(r.Endpoints), len(other.Endpoints)))
	if order != 0 || slices.Equal(r.Attributes, other.Attributes) {
		return order
	}
	return slices.CompareFunc(r.Attributes, other.Attributes, func(a, b tuple.Tuple) int { return strings.Compare(a.String(), b.String()) })
}
