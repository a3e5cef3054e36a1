package djinn

import (
	"context"

	"github.com/djinn/djinn/events/bus"
)

// Bus returns the node's client of the subject bus. It contacts nobody until it is used.
func (n *Node) Bus() *bus.Client {
	return part(n, "bus", func(ctx context.Context) *bus.Client { return bus.New(ctx, n.Finder(), n.Logger()) })
}
