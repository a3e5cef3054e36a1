package client

import (
	"context"
	"errors"
	"slices"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// Misfits are the tuples of a take that its caller cannot use: their places, and why.
type Misfits struct {
	Places []int
	Causes []string
	// BackTo, if set, is the space that they failed in, and are to move back to.
	BackTo string
}

// TakeFitting is Do for a take whose caller may find that it cannot use some of the tuples.
// Misfits names them, before the store has its receipt, and must not block.
// They move to the space of failures in the step that makes the take final.
//
// AsideErr says why that move failed, or is not known to have happened. Unless
// [wire.NeedsUpgrade] holds for it, the store still has the tuples, in one space or the other.
func (c *Client) TakeFitting(ctx context.Context, op *wire.Op, misfits func([]tuple.Tuple) Misfits) (asideErr, err error) {
	for {
		_, aside, err := c.run(ctx, op, misfits)
		if errors.Is(err, wire.ErrAgain) {
			continue
		} else if err != nil || aside == nil {
			return nil, err
		}
		// The take has happened, so the end of ctx must not hide what became of it.
		ctx, cancel := context.WithTimeout(c.pool.ctx, wire.SessionTerm)
		if asideErr = wake.On(ctx, aside.done); asideErr == nil {
			asideErr = aside.err
		}
		cancel()
		return asideErr, nil
	}
}

// setAside puts the move first in the next batch, which is the take's receipt. The caller holds the mutex.
func (c *Client) setAside(take uint64, misfits Misfits) *call {
	if len(misfits.Places) == 0 {
		return nil
	}
	op := wire.Op{
		Kind: wire.SetAside, ID: c.lastID.Add(1), After: take,
		Misfits: misfits.Places, Causes: misfits.Causes, Space: misfits.BackTo, Label: c.Worker(),
	}
	k := &call{id: op.ID, kind: op.Kind, done: make(chan struct{})}
	k.op, _ = op.Append(nil) // Numbers and valid text always encode.
	c.queue = slices.Insert(c.queue, 0, k)
	c.work.Notify()
	return k
}
