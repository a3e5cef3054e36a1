package registrar

import (
	"context"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
)

const allTransitions = catalog.MatchNoMatch | catalog.NoMatchMatch | catalog.MatchMatch

type notifyFilter struct {
	catalog.NotifyFilter
	viewer reading.Viewer
}

// Admit checks the filter, and notes who it is for.
func (f *notifyFilter) Admit(ctx context.Context) error {
	if f.Transitions == 0 || f.Transitions&^allTransitions != 0 {
		return fault.Invalidf("transitions must be a sum of 1, 2 and 4, not %d", f.Transitions)
	}
	f.viewer = reading.ViewerOf(ctx)
	return f.Query.Validate()
}

// notifier returns a function that says what a subscriber is told of c, if anything.
func notifier(c change) func(notifyFilter) (catalog.Notification[codec.Raw], bool) {
	return func(f notifyFilter) (n catalog.Notification[codec.Raw], wanted bool) {
		before, after := c.Before.Selected(&f.Query, f.viewer), c.After.Selected(&f.Query, f.viewer)
		switch {
		case before && after:
			n.Transition = catalog.MatchMatch
		case before:
			n.Transition = catalog.MatchNoMatch
		case after:
			n.Transition = catalog.NoMatchMatch
		}
		if n.ID = c.ID(); c.After != nil && c.After.VisibleTo(f.viewer) {
			n.Record = c.After.EncodingFor(f.viewer)
		}
		return n, n.Transition&f.Transitions != 0
	}
}
