package machine

import (
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
)

// front returns the oldest free tuple if that is all that op asks for, as it is when a space
// serves as a queue. It spares a search the walk past the tuples that earlier takers hold,
// and answers only where the search would find the same tuple within any allowance. Sp may be nil.
func (sp *space) front(op *wire.Op, w *work) *storedTuple {
	if sp == nil || limitOf(op) > 1 || len(op.Templates) > 1 || priceOf(op.Templates[0]) != 0 ||
		sp.stored.Len()-sp.holds[free] > leastSteps-testSteps {
		return nil
	}
	for ref, st := range sp.stored.Search(index.Search[*storedTuple]{After: sp.heldThrough}) {
		if st.hold != free {
			sp.heldThrough = ref
		} else if st.canTake(w) && op.Templates[0].Matches(st.tuple) {
			return st
		} else {
			break
		}
	}
	return nil
}
