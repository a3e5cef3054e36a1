package catalog

import (
	"fmt"
	"slices"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/tuple"
)

// An Edit changes an item's attributes: it clears, modifies and adds, in that order.
type Edit struct {
	Clear  bool           `djinn:"clear,omitempty"`
	Modify []Modification `djinn:"modify,omitempty"`
	Add    []tuple.Tuple  `djinn:"add,omitempty"`
	// Checked refuses to touch the tuples that only the service itself should set.
	Checked bool `djinn:"checked,omitempty"`
}

// A Modification overwrites fields of the tuples that Match selects with those
// of Change. A zero Change deletes the tuples.
type Modification struct {
	Match  tuple.Template
	Change tuple.Tuple
}

var serviceControlled = []string{"ServiceInfo", "ServiceType", "Status"}

// Apply returns the edited attributes. It leaves the given slice alone.
func (e Edit) Apply(before []tuple.Tuple) ([]tuple.Tuple, error) {
	if err := e.validate(); err != nil {
		return nil, err
	}
	var after []tuple.Tuple
	for _, old := range before {
		edited := e.modify(old)
		if edited != old {
			if err := e.permit(old); err != nil {
				return nil, err
			}
		}
		if !edited.IsZero() {
			after = append(after, edited)
		}
	}
	for _, added := range e.Add {
		if err := e.permit(added); err != nil {
			return nil, err
		}
	}
	return collect.Distinct(append(after, e.Add...)), nil
}

func (e Edit) validate() error {
	if n := len(e.Modify) + len(e.Add); n > maxAttributes {
		return fault.Limit("attribute tuples", n, maxAttributes)
	}
	for i, m := range e.Modify {
		for _, err := range []error{m.Match.Err(), m.Change.Err()} {
			if err != nil {
				return fmt.Errorf("modification %d: %w", i+1, err)
			}
		}
		if !m.Change.IsZero() && !isA(m.Match.Type(), m.Change.Type()) {
			return fault.Invalidf("modification %d: a %s cannot change tuples of type %q", i+1, m.Change.Type(), m.Match.Type())
		}
	}
	return nil
}

// modify matches every template against the tuple as it was. Going backwards
// lets the earlier modification win a clash.
func (e Edit) modify(old tuple.Tuple) tuple.Tuple {
	if e.Clear {
		return tuple.Tuple{}
	}
	edited := old
	for _, m := range slices.Backward(e.Modify) {
		switch {
		case !m.Match.Matches(old):
		case m.Change.IsZero():
			return tuple.Tuple{}
		default:
			edited = edited.Merge(m.Change)
		}
	}
	return edited
}

func (e Edit) permit(t tuple.Tuple) error {
	if e.Checked && slices.ContainsFunc(serviceControlled, t.Is) {
		return fault.Errorf(fault.ErrDenied, "only the service itself may change its %s", t.Type())
	}
	return nil
}
