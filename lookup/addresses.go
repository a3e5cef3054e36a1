package lookup

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/remote"
)

// currentLinks starts to follow the host's interfaces, once.
func (c *Client) currentLinks() (*network.Links, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, remote.ErrClosed
	}
	if c.links == nil {
		links, err := network.Watch(c.ctx, c.config.Interfaces)
		if err != nil {
			return nil, err
		}
		ifaces, changed := links.Current()
		c.links, c.addrs = links, network.Addrs(ifaces)
		c.running.Go(func() {
			links.Follow(c.ctx, changed, nil, func([]network.Interface) (retry <-chan time.Time) {
				c.readdress()
				return nil
			})
		})
	}
	return c.links, nil
}

// readdress gives the items that have ports the host's addresses of this moment.
func (c *Client) readdress() {
	c.readdressing.Lock()
	defer c.readdressing.Unlock()
	c.mu.Lock()
	following := c.links != nil
	c.mu.Unlock()
	if !following {
		return
	}
	ifaces, err := network.From(c.ctx).Interfaces()
	if err != nil {
		c.config.Logger.Warn("cannot list the interfaces", "err", err)
		return
	}
	addrs := network.Addrs(network.Select(ifaces, c.config.Interfaces))

	var moved []*Registration
	c.mu.Lock()
	if !slices.Equal(addrs, c.addrs) {
		c.addrs, moved = addrs, slices.Collect(maps.Values(c.registrations))
	}
	c.mu.Unlock()
	for _, r := range moved {
		if err := r.change(func(*Item) error { return nil }); err != nil && r.Err() == nil {
			c.config.Logger.Warn("cannot give an item its new addresses", "id", r.id, "err", err)
		}
	}
}

// withPorts returns item with an endpoint for each port at each of the host's addresses.
func (c *Client) withPorts(item Item, ports []port) (catalog.Item, error) {
	if len(ports) == 0 {
		return catalog.Item(item), nil
	}
	if _, err := c.currentLinks(); err != nil {
		return catalog.Item{}, err
	}
	c.mu.Lock()
	addrs := c.addrs
	c.mu.Unlock()
	item.Endpoints = slices.Clip(item.Endpoints)
	for _, p := range ports {
		for _, addr := range addrs {
			item.Endpoints = append(item.Endpoints, Endpoint{Protocol: p.protocol, Addr: netip.AddrPortFrom(addr, uint16(p.number)).String()})
		}
	}
	return catalog.Item(item), nil
}

// listen returns the server for handlers and its port, starting it if need be.
func (c *Client) listen() (*remote.Server, int, error) {
	links, err := c.currentLinks()
	if err != nil {
		return nil, 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, 0, remote.ErrClosed
	}
	if c.server == nil {
		listener, err := network.Listen(c.ctx, links, 0)
		if err != nil {
			return nil, 0, err
		}
		c.server = remote.NewServer(c.ctx, remote.ServerConfig{Logger: c.config.Logger})
		c.port = listener.Addr().(*net.TCPAddr).Port
		c.server.Serve(listener)
	}
	return c.server, c.port, nil
}

// rank puts the endpoints that this host reaches best first, and keeps the order of protocols.
// It leaves out those on another machine's container bridges.
func (c *Client) rank(endpoints []Endpoint) []Endpoint {
	// A lone IPv6 address may still need this host's zone.
	if len(endpoints) == 0 || len(endpoints) == 1 && !strings.HasPrefix(endpoints[0].Addr, "[") {
		return endpoints
	}
	links, err := c.currentLinks()
	if err != nil {
		return endpoints // the holder's own order is the next best
	}
	local, _ := links.Current()
	endpoints = withoutForeignBridges(endpoints, local)
	ranked := make([]Endpoint, 0, len(endpoints))
	for i, e := range endpoints {
		if slices.ContainsFunc(endpoints[:i], func(earlier Endpoint) bool { return earlier.Protocol == e.Protocol }) {
			continue
		}
		for _, addr := range network.Rank(Item{Endpoints: endpoints}.Addrs(e.Protocol), local) {
			ranked = append(ranked, Endpoint{Protocol: e.Protocol, Addr: addr})
		}
	}
	return ranked
}

// withoutForeignBridges keeps such an endpoint only if its port is offered nowhere else.
func withoutForeignBridges(endpoints []Endpoint, local []network.Interface) []Endpoint {
	addrs, ports := make([]netip.Addr, len(endpoints)), make([]uint16, len(endpoints))
	for i, e := range endpoints {
		at, _ := netip.ParseAddrPort(e.Addr) // zero for a host name
		addrs[i], ports[i] = at.Addr(), at.Port()
	}
	bridges := network.ForeignBridges(addrs, local)
	if bridges == nil {
		return endpoints
	}
	offered := map[port]bool{}
	for i, e := range endpoints {
		if !slices.Contains(bridges, addrs[i]) {
			offered[port{protocol: e.Protocol, number: int(ports[i])}] = true
		}
	}
	var kept []Endpoint
	for i, e := range endpoints {
		if !slices.Contains(bridges, addrs[i]) || !offered[port{protocol: e.Protocol, number: int(ports[i])}] {
			kept = append(kept, e)
		}
	}
	return kept
}
