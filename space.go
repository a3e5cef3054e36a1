package djinn

import (
	"context"

	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/space"
)

func (n *Node) storePool() *client.Pool {
	return part(n, "stores", func(ctx context.Context) *client.Pool { return client.NewPool(ctx, n.Client) })
}

// storeClients returns a client for each name, or for each of the node's own stores. There is at least one.
func (n *Node) storeClients(names ...string) []*client.Client {
	if len(names) == 0 {
		names = n.settings.stores
	}
	if len(names) == 0 {
		names = []string{""}
	}
	pool, clients := n.storePool(), make([]*client.Client, len(names))
	for i, name := range names {
		clients[i] = pool.Client(name)
	}
	return clients
}

// Store returns the store with that name or ID. With none it returns the node's
// own (see the [Store] option), and with several, one whose spaces are spread over
// them all. It contacts nobody.
func (n *Node) Store(namesOrIDs ...string) *space.Store {
	return (*space.Store)(client.NewRows(n.storeClients(namesOrIDs...)...))
}

// Space returns the space of that name in the node's store. [space.Of] gives it a Go type.
func (n *Node) Space(name string) *space.Space { return n.Store().Space(name) }

// Lock waits until it holds the lock of that name in the node's store.
// [space.Store] has the other ways to use locks, and elections.
func (n *Node) Lock(ctx context.Context, name string, options ...space.Option) (*space.Lock, error) {
	return n.Store().Lock(ctx, name, options...)
}
