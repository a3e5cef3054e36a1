package registrar

import (
	"context"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

const allTransitions = catalog.MatchNoMatch | catalog.NoMatchMatch | catalog.MatchMatch

type notifyFilter struct {
	catalog.NotifyFilter
	viewer viewer
}

// Admit checks the filter, and notes who it is for.
func (f *notifyFilter) Admit(ctx context.Context) error {
	if f.Transitions == 0 || f.Transitions&^allTransitions != 0 {
		return fault.Invalidf("transitions must be a sum of 1, 2 and 4, not %d", f.Transitions)
	}
	f.viewer = viewerOf(ctx)
	return f.Query.Validate()
}

// notification returns what a subscriber is told of c, if anything.
func (c change) notification(f notifyFilter) (n catalog.Notification[codec.Raw], wanted bool) {
	before, after := f.viewer.selects(&f.Query, c.before), f.viewer.selects(&f.Query, c.after)
	switch {
	case before && after:
		n.Transition = catalog.MatchMatch
	case before:
		n.Transition = catalog.MatchNoMatch
	case after:
		n.Transition = catalog.NoMatchMatch
	}
	if n.ID = c.id(); c.after != nil && f.viewer.maySee(c.after) {
		n.Record = f.viewer.encoding(c.after)
	}
	return n, n.Transition&f.Transitions != 0
}
