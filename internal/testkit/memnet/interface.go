package memnet

import (
	"net"
	"net/netip"
	"slices"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/network"
)

// An Interface is a host's connection to a LAN.
type Interface struct {
	network.Interface
	host *Host
	lan  *LAN // nil if it leads nowhere
}

// Attach gives h another interface, with addresses such as "172.17.0.1/16" or
// "fd00::1/64". With none it gets the LAN's next IPv4 address. A nil lan leads
// nowhere, like an idle docker0. Tunnels and bridges are known by their names.
func (h *Host) Attach(name string, lan *LAN, addrs ...string) (iface *Interface) {
	h.reconfigure(func() { iface = h.attach(name, lan, addrs) })
	return iface
}

func (h *Host) attach(name string, lan *LAN, addrs []string) *Interface {
	h.lastIndex++
	iface := &Interface{host: h, Interface: network.Interface{
		Index: h.lastIndex, Name: name, MTU: 1500, Flags: net.FlagUp | net.FlagRunning | net.FlagBroadcast | net.FlagMulticast,
	}}
	h.ifaces = append(h.ifaces, iface)
	iface.join(lan, addrs)
	return iface
}

// Interface returns the interface of that name, and panics if there is none.
func (h *Host) Interface(name string) *Interface {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	for _, iface := range h.ifaces {
		if iface.Name == name {
			return iface
		}
	}
	panic("memnet: host " + h.name + " has no interface " + name)
}

// SetAddrs replaces the interface's addresses. Connections at an old one stall.
func (i *Interface) SetAddrs(addrs ...string) {
	i.host.reconfigure(func() { i.Addrs = collect.Map(addrs, netip.MustParsePrefix) })
}

// MoveTo plugs the interface into another LAN, with addresses as in Attach.
func (i *Interface) MoveTo(lan *LAN, addrs ...string) {
	i.host.reconfigure(func() { i.join(lan, addrs) })
}

// SetMTU sets the size above which the interface's datagrams are fragmented.
func (i *Interface) SetMTU(mtu int) { i.host.reconfigure(func() { i.MTU = mtu }) }

// Remove deletes the interface.
func (i *Interface) Remove() {
	i.host.reconfigure(func() {
		i.join(nil, nil)
		i.host.ifaces = without(i.host.ifaces, i)
	})
}

func (i *Interface) join(lan *LAN, addrs []string) {
	if i.lan != nil {
		i.lan.ports = without(i.lan.ports, i)
	}
	i.lan, i.Addrs = lan, collect.Map(addrs, netip.MustParsePrefix)
	if lan != nil {
		lan.ports = append(lan.ports, i)
		if len(addrs) == 0 {
			i.Addrs = []netip.Prefix{lan.nextAddr()}
		}
	}
}

func (i *Interface) setCarrier(on bool) {
	i.Flags &^= net.FlagRunning
	if on {
		i.Flags |= net.FlagRunning
	}
}

// live reports whether packets pass between i and a LAN.
func (i *Interface) live() bool {
	return i.lan != nil && i.Flags&net.FlagRunning != 0 && !i.host.crashed
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(list, func(v T) bool { return v == unwanted })
}
