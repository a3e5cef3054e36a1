// Package doctor finds out why a host does or does not reach its registrars and stores.
//
// [Examine] gathers evidence from the network. The rules that turn it into
// findings are in diagnose.go.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/peer"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/remote"
)

// maxHeard bounds the announcements that are followed up.
const maxHeard = 128

var errConfined = errors.New("it is not on this machine, and --iface allows only the loopback")

// evidence is what was seen.
type evidence struct {
	config     discovery.Config
	ifaces     []network.Interface
	links      []dnssd.LinkStatus
	candidates []*candidate
	stock      *stockOpinion
	// search is why a Finder with this configuration found no registrar.
	search error
	// peers are asked for only if there is no registrar.
	peers     []peer.Summary
	peersErr  error
	stores    []admin.Status
	storesErr error
}

// A candidate is a locator or an announcement, and what came of following it.
type candidate struct {
	name    string
	locator bool
	// target is an announcement's host and port, as by srvTarget.
	target string
	addrs  []string
	groups []string
	// connected is set if a TCP connection was made, whatever came of it.
	connected atomic.Bool
	// reached is the address that answered as a registrar.
	reached string
	err     error
}

// Examine listens for as long as wait, and then gives each registrar as long again to answer.
// It uses the keys in ctx. With locators alone it multicasts nothing.
func Examine(ctx context.Context, config discovery.Config, wait time.Duration) (Report, error) {
	finder, err := discovery.NewFinder(ctx, config)
	if err != nil {
		return Report{}, err
	}
	defer finder.Close()
	e := &evidence{config: config}
	if e.ifaces, err = network.From(ctx).Interfaces(); err != nil {
		return Report{}, fmt.Errorf("listing the interfaces: %w", err)
	}
	for _, locator := range config.Locators {
		addr, _ := discovery.ParseLocator(locator) // the Finder has accepted it
		e.candidates = append(e.candidates, &candidate{name: addr, locator: true, addrs: []string{addr}})
	}
	if e.multicasts() {
		if err := e.listen(ctx, wait); err != nil {
			return Report{}, err
		}
	}
	limited, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	var probes sync.WaitGroup
	if e.multicasts() { // only now, so that it overhears few answers to our own questions
		probes.Go(func() { e.stock = askStockClient(ctx, e.used(), wait) })
	}
	for _, l := range e.candidates {
		if l.locator || e.wants(l) {
			probes.Go(func() { l.err = e.follow(limited, l) })
		}
	}
	probes.Go(func() { e.peers, e.peersErr = peer.List(limited, finder) })
	_, e.search = finder.Await(limited)
	probes.Wait()
	if e.search == nil {
		e.askStores(ctx, finder, wait)
	}
	return e.diagnose(), ctx.Err()
}

// listen asks for registrars. It also asks for every service type, so that any
// mDNS device on a link shows that multicast works there.
func (e *evidence) listen(ctx context.Context, wait time.Duration) error {
	endpoint, err := dnssd.Open(ctx, dnssd.Config{Interfaces: e.config.Interfaces, Logger: e.config.Logger})
	if err != nil {
		return err
	}
	defer endpoint.Close()
	registrars, err := endpoint.Browse(dnssd.Query{Type: wire.ServiceType})
	if err != nil {
		return err
	}
	if _, err := endpoint.BrowseTypes(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	heard := map[string]dnssd.Instance{}
	for ctx.Err() == nil {
		events, err := registrars.Next(ctx)
		if err != nil {
			break
		}
		for _, event := range events {
			if delete(heard, event.Instance.Name); event.Kind != dnssd.Removed && len(heard) < maxHeard {
				heard[event.Instance.Name] = event.Instance
			}
		}
	}
	e.links = endpoint.Links()
	for _, instance := range heard {
		e.candidates = append(e.candidates, e.announced(instance))
	}
	return nil
}

// announced reads the record that docs/reference/discovery.md describes.
func (e *evidence) announced(instance dnssd.Instance) *candidate {
	l := &candidate{name: instance.Name, target: srvTarget(instance.Host, int(instance.Port)), addrs: network.Rank(instance.HostPorts(), e.used())}
	for {
		group, ok := instance.Value(wire.GroupKey(len(l.groups)))
		if !ok {
			return l
		}
		l.groups = append(l.groups, group)
	}
}

// follow connects to a candidate and asks who it is.
func (e *evidence) follow(ctx context.Context, l *candidate) error {
	addrs := slices.Clone(l.addrs)
	if e.confined() {
		if addrs = network.KeepLoopback(addrs); len(addrs) == 0 {
			return errConfined
		}
	}
	conn, err := remote.Dial(network.With(ctx, witness{network.From(ctx), &l.connected}), addrs...)
	if err != nil {
		return err
	}
	defer conn.Close()
	if name, server := conn.Identity(); !server {
		return fault.Errorf(fault.ErrDenied, "%q is not certified as a server", name)
	}
	self, err := remote.Call[struct{ Groups []string }](ctx, conn.Service(wire.Service), wire.Describe, nil)
	if err != nil {
		return err
	}
	l.reached, l.groups = conn.RemoteAddr().String(), self.Groups
	return nil
}

// A witness notes that a port connected, which the error of a failed hello does not tell.
type witness struct {
	network.Stack
	connected *atomic.Bool
}

func (w witness) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := w.Stack.Dial(ctx, addr)
	if err == nil {
		w.connected.Store(true)
	}
	return conn, err
}
