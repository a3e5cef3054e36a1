package client

import (
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/wire"
)

// hasLaterCondition reports whether k is one of the calls for which a leader of version 1 refuses a whole batch.
func (k *call) hasLaterCondition() bool {
	op, err := codec.Decode[wire.Op](codec.Raw(k.op))
	return err != nil || op.ConditionsSince() > wire.Version1
}

// refuseLaterConditions fails such calls. A batch that stays in flight may have run at an upgraded leader,
// which refused only them. So it keeps its number and its other calls, with a flush in the place of each.
func (c *Client) refuseLaterConditions(err error) {
	for _, b := range c.inFlight {
		for i, k := range b.calls {
			if k.hasLaterCondition() {
				b.Ops[i], _ = (&wire.Op{Kind: wire.Flush, ID: k.id}).Append(nil) // Numbers always encode.
				delete(c.sent, k.id)
				c.abandon(k, err)
			}
		}
	}
	c.abandonAll(err, (*call).hasLaterCondition)
}
