package client

import (
	"context"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// keptOpSize is the largest buffer that a spare call holds on to.
const keptOpSize = 4 << 10

// An encodedOp is a call's own buffer, which goes into a batch as it is.
type encodedOp []byte

func init() {
	codec.Define(codec.Codec[encodedOp]{Append: func(b []byte, op encodedOp) ([]byte, error) { return append(b, op...), nil }})
}

// run starts op and waits for it, in a call that is used again. Aside is the call that moves a take's misfits.
func (c *Client) run(ctx context.Context, op *wire.Op, misfits func([]tuple.Tuple) Misfits) (reply wire.Reply, aside *call, err error) {
	k, _ := c.spare.Get().(*call)
	if k == nil {
		k = &call{done: make(chan struct{}, 1)}
	}
	k.reusable, k.misfits = true, misfits
	if err := c.start(ctx, k, op); err != nil {
		return reply, nil, err
	}
	reply, err = c.wait(ctx, k)
	if aside = k.aside; k.answered { // Otherwise a batch may still hold it.
		if cap(k.op) > keptOpSize {
			k.op = nil
		}
		*k = call{done: k.done, op: k.op[:0]}
		c.spare.Put(k)
	}
	return reply, aside, err
}
