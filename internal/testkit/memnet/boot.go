package memnet

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
)

var errDead = errors.New("memnet: this context's host has crashed or was killed")

const firstFreePort = 40000

// A boot is one run of a host, and its network.Stack.
type boot struct {
	host         *Host
	net          *Network
	dead         bool
	listeners    []*listener
	sockets      []*socket
	lastPort     uint16
	reconfigured wake.Broadcast
}

func newBoot(h *Host) *boot {
	b := &boot{host: h, net: h.net, lastPort: firstFreePort - 1}
	if h.boot != nil {
		b.lastPort = h.boot.lastPort // A restarted program seldom gets the same port.
	}
	return b
}

// end closes every socket. With tellPeers, each connection sends a reset.
func (b *boot) end(tellPeers bool) {
	b.dead = true
	for c := range b.net.conns {
		if c.boot == b {
			c.closed, c.received = true, nil
			if tellPeers {
				c.ending = endByReset
			} else {
				c.ending, c.unsent = notEnding, nil
			}
			c.wake.Broadcast()
		}
	}
	for _, l := range slices.Clone(b.listeners) {
		l.close()
	}
	for _, s := range slices.Clone(b.sockets) {
		s.close()
	}
}

// bind checks that addr, whose zero Addr means every address, is free. It
// chooses a port if addr has none.
func (b *boot) bind(addr netip.AddrPort, taken []netip.AddrPort) (netip.AddrPort, error) {
	ip := addr.Addr()
	if ip.IsUnspecified() {
		ip = netip.Addr{}
	}
	inUse := func(port uint16) bool {
		return slices.ContainsFunc(taken, func(t netip.AddrPort) bool {
			return t.Port() == port && (!ip.IsValid() || covers(t.Addr(), ip))
		})
	}
	port := addr.Port()
	switch {
	case b.dead:
		return addr, errDead
	case ip.IsValid() && b.host.holder(ip) == nil:
		return addr, syscall.EADDRNOTAVAIL
	case port != 0 && inUse(port):
		return addr, syscall.EADDRINUSE
	}
	for port == 0 || inUse(port) {
		port = b.nextPort()
	}
	if !ip.IsValid() {
		ip = netip.IPv6Unspecified()
	}
	return netip.AddrPortFrom(ip, port), nil
}

// covers reports whether a socket bound to bound receives what is sent to addr.
func covers(bound, addr netip.Addr) bool { return bound.IsUnspecified() || bound == addr }

func (b *boot) nextPort() uint16 {
	b.lastPort = max(b.lastPort+1, firstFreePort)
	return b.lastPort
}

func (b *boot) Interfaces() ([]network.Interface, error) {
	b.net.mu.Lock()
	defer b.net.mu.Unlock()
	var all []network.Interface
	for _, i := range b.host.ifaces {
		iface := i.Interface
		iface.Addrs = slices.Clone(iface.Addrs)
		all = append(all, iface)
	}
	return all, nil
}

func (b *boot) NotifyChanges(ctx context.Context, changed func()) {
	for ended := false; !ended; {
		b.net.mu.Lock()
		reconfigured := b.reconfigured.Next()
		b.net.mu.Unlock()
		changed()
		ended = wake.On(ctx, reconfigured) != nil
	}
}

func (b *boot) Hostname() string { return b.host.name }

func (b *boot) WallClock() time.Time {
	b.net.mu.Lock()
	defer b.net.mu.Unlock()
	return time.Now().Round(0).Add(b.host.clockStep)
}
