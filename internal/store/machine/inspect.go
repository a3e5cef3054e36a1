package machine

import (
	"context"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// inspect returns a page of the tuples that op selects, with their details.
func (m *Machine) inspect(ctx context.Context, op *wire.Op) (wire.Reply, error) {
	want, err := m.wantedInPage(op, nil)
	sp := m.spaces[op.Space]
	if err != nil || sp == nil {
		return wire.Reply{}, err
	}
	selected, ok := map[wire.Selection]hold{wire.Ready: free, wire.Claimed: claimed, wire.Delayed: delayed}[op.Select]
	if !ok {
		return wire.Reply{}, fault.Invalidf("the selection %d is unknown", op.Select)
	}
	if selected != free {
		want.usable = func(st *storedTuple) bool {
			return st.hold == selected && !st.gone() && !st.lapsed() && (st.ties == nil || st.ties.writer == nil)
		}
	}
	// Few tuples of a large space may be held, and the scan can stop once it has them all.
	total := sp.holds[selected]
	if want.limit = min(want.limit, total); total == 0 {
		return wire.Reply{}, nil
	}
	h, err := m.findPage(ctx, op.Space, want)
	if err != nil {
		return wire.Reply{}, err
	}
	page := h.page(want)
	if page.Tuples = page.Tuples[:0]; len(h.stored) == total {
		page.Number = 0
	}
	for _, st := range h.stored {
		if want.usable(st) { // It may have changed during the scan.
			page.Tuples, page.Rest.Details = append(page.Tuples, st.tuple), append(page.Rest.Details, m.detailsOf(st))
		}
	}
	return page, nil
}

func (m *Machine) detailsOf(st *storedTuple) wire.Details {
	details := wire.Details{Failure: st.failure()}
	if c := st.space.claims[st.serial]; c != nil {
		details.Attempt, details.Worker, details.Since = st.failures+1, c.worker, c.since
	}
	if st.hold == delayed {
		details.Due = m.date(m.now + m.delayLeft(st))
	}
	return details
}
