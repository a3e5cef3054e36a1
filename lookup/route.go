package lookup

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/remote"
)

// movedPingTimeout is how long a connection gets to show that it outlived an address.
const movedPingTimeout = time.Second

// routes holds the pool's connections, so that those which a change of address
// has stranded need not wait for their heartbeats to fail.
type routes struct {
	following sync.Once

	mu    sync.Mutex
	conns map[*remote.Conn]bool // true while it is being checked
}

// Route connects to an item's methods. The connection is shared, and closed when
// it has been idle for a while, so ask again for each call.
func (c *Client) Route(ctx context.Context, item Item) (remote.Route, error) {
	hosted, ok := Attribute[HostedBy](item)
	if !ok {
		return c.dial(ctx, item)
	}
	id, _ := codec.ParseUUID(hosted.Registrar)
	viaRegistrar := func() (remote.Route, <-chan struct{}) {
		registrars, changed := c.finder.Current()
		if i := slices.IndexFunc(registrars, func(r discovery.Registrar) bool { return r.ID == id && r.Conn.Err() == nil }); i >= 0 {
			return registrars[i].Conn.Service(item.ID.String()), nil
		}
		return remote.Route{}, changed
	}
	found, changed := viaRegistrar()
	if changed == nil {
		return found, nil
	}
	// If its server has moved, the Finder gets there while this dial still waits at the old address.
	dialling, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for changed != nil && wake.On(dialling, changed) == nil {
			found, changed = viaRegistrar()
		}
		cancel()
	})
	route, err := c.dial(dialling, item)
	cancel()
	if watching.Wait(); found.Conn != nil {
		return found, nil
	}
	return route, err
}

func (c *Client) dial(ctx context.Context, item Item) (remote.Route, error) {
	addrs := item.Addrs(ProtocolDjinn)
	if len(item.Endpoints) == 0 {
		return remote.Route{}, fault.Errorf(remote.ErrUnreachable, "%q (%s) has no endpoint for this host", item.Name, item.ID)
	}
	if len(addrs) == 0 {
		return remote.Route{}, fault.Errorf(remote.ErrNoMethod, "%q (%s) offers no methods: it has no %s endpoint", item.Name, item.ID, ProtocolDjinn)
	}
	conn, err := c.pool.Connect(ctx, addrs...)
	if err != nil {
		return remote.Route{}, fmt.Errorf("%q (%s): %w", item.Name, item.ID, err)
	}
	c.trackRoute(conn)
	return conn.Service(item.ID.String()), nil
}

func (c *Client) trackRoute(conn *remote.Conn) {
	r := &c.routes
	r.following.Do(c.followOwnMoves)
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.conns[conn]; !known {
		maps.DeleteFunc(r.conns, func(other *remote.Conn, _ bool) bool { return wake.IsClosed(other.Done()) })
		r.conns[conn] = false
	}
}

// followOwnMoves closes connections whose local address this host no longer has.
func (c *Client) followOwnMoves() {
	links, err := c.currentLinks()
	if err != nil {
		return // heartbeats end them all the same
	}
	_, changed := links.Current()
	_ = c.spawn(func() { // it fails only once the pool is closing
		links.Follow(c.ctx, changed, nil, func([]network.Interface) (retry <-chan time.Time) {
			if all, err := network.From(c.ctx).Interfaces(); err == nil {
				c.dropRoutes(0, func(conn *remote.Conn) bool { return network.Stranded(conn.LocalAddr(), all) })
			}
			return nil
		})
	})
}

// itemChanged checks the connections to addresses that an item has left.
func (c *Client) itemChanged(before, after *catalog.Item) {
	if slices.Equal(before.Endpoints, after.Endpoints) {
		return
	}
	c.dropRoutes(movedPingTimeout, func(conn *remote.Conn) bool {
		peer, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
		isPeer := func(e Endpoint) bool {
			addr, err := netip.ParseAddrPort(e.Addr)
			return err == nil && addr.Port() == peer.Port() && addr.Addr().WithZone("") == peer.Addr().WithZone("")
		}
		return slices.ContainsFunc(before.Endpoints, isPeer) && !slices.ContainsFunc(after.Endpoints, isPeer)
	})
}

// dropRoutes closes each suspect connection that does not answer a ping within patience. It does not wait.
func (c *Client) dropRoutes(patience time.Duration, suspect func(*remote.Conn) bool) {
	c.routes.mu.Lock()
	defer c.routes.mu.Unlock()
	for conn, checking := range c.routes.conns {
		if checking || !suspect(conn) {
			continue
		}
		c.routes.conns[conn] = true
		_ = c.spawn(func() { // it fails only once the pool is closing
			ctx, cancel := context.WithTimeout(c.ctx, patience)
			defer cancel()
			if conn.Ping(ctx) != nil {
				conn.Close()
			}
			c.routes.mu.Lock()
			defer c.routes.mu.Unlock()
			c.routes.conns[conn] = false
		})
	}
}
