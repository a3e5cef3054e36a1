package client

import (
	"context"

	"github.com/djinn/djinn/internal/store/wire"
)

// ExplainMissingBackoff is for a failed tuple that asked for a delay and got none. The first
// time, it logs a warning if that is because the store has version 1.
func ExplainMissingBackoff(ctx context.Context, c *Client) {
	if c.backoffChecked.Swap(true) {
		return
	}
	// Any query that version 1 lacks will do.
	switch _, err := c.Query(ctx, wire.Op{Kind: wire.Place}); {
	case wire.NeedsUpgrade(err):
		c.pool.lookup.Logger().Warn("failed tuples come back at once and keep no cause: " + wire.ExplainUpgrade(err, "backing off").Error())
	case err != nil:
		c.backoffChecked.Store(false)
	}
}
