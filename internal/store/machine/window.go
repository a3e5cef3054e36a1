package machine

import (
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// A window is what a session keeps so that each batch runs once, and in order.
type window struct {
	answer wire.Answer // to the last batch
	// From version 2:
	earlier []wire.Answer // those before it that the client may not have, oldest first
	first   uint64        // the number of the session's first batch, or 0 if version 1 opened it
}

// repeat returns the answer to b if b has run, and an error if it is not the one to run next.
func (w *window) repeat(b *batch) (*wire.Answer, error) {
	next, ahead := w.answer.Next, uint64(b.Ahead)
	switch {
	case b.Number != 0 && b.Number < w.first+ahead: // A late copy of the opening has made a new session under the old ID.
		return nil, wire.ErrNoSession
	case b.Number == next-1, b.Number == 0:
		return &w.answer, nil
	case b.Number < next && next-2-b.Number < uint64(len(w.earlier)):
		return &w.earlier[len(w.earlier)-1-int(next-2-b.Number)], nil
	case b.Number != next:
		return nil, fault.Invalidf("batch %d is out of turn", b.Number)
	case ahead >= wire.MaxWindow:
		return nil, fault.Limit("batches in flight", int(ahead)+1, wire.MaxWindow)
	case int(ahead) > len(w.earlier)+1:
		return nil, fault.Invalidf("batch %d awaits an answer that an earlier one confirmed", b.Number)
	}
	return nil, nil
}

// remember keeps the replies to b, and forgets the answers that b confirms.
func (w *window) remember(b *batch, replies []wire.Reply) {
	w.earlier = append(w.earlier, w.answer)
	w.earlier = slices.Delete(w.earlier, 0, len(w.earlier)-int(b.Ahead))
	w.answer = wire.Answer{Next: b.Number + 1, Replies: replies}
}
