package memnet

import (
	"net"
	"net/netip"
	"slices"
)

// An Interface is a host's connection to a LAN.
type Interface struct {
	host  *Host
	lan   *LAN // nil if it leads nowhere
	index int
	name  string
	mtu   int
	flags net.Flags
	addrs []netip.Prefix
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
	iface := &Interface{host: h, index: h.lastIndex, name: name, mtu: 1500,
		flags: net.FlagUp | net.FlagRunning | net.FlagBroadcast | net.FlagMulticast}
	h.ifaces = append(h.ifaces, iface)
	iface.join(lan, addrs)
	return iface
}

// Interface returns the interface of that name, and panics if there is none.
func (h *Host) Interface(name string) *Interface {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	for _, iface := range h.ifaces {
		if iface.name == name {
			return iface
		}
	}
	panic("memnet: host " + h.name + " has no interface " + name)
}

// SetAddrs replaces the interface's addresses. Connections at an old one stall.
func (i *Interface) SetAddrs(addrs ...string) {
	i.host.reconfigure(func() { i.addrs = parsePrefixes(addrs) })
}

// MoveTo plugs the interface into another LAN, with addresses as in Attach.
func (i *Interface) MoveTo(lan *LAN, addrs ...string) {
	i.host.reconfigure(func() { i.join(lan, addrs) })
}

// SetMTU sets the size above which the interface's datagrams are fragmented.
func (i *Interface) SetMTU(mtu int) { i.host.reconfigure(func() { i.mtu = mtu }) }

// Unplug takes away the interface's carrier.
func (i *Interface) Unplug() { i.host.reconfigure(func() { i.setCarrier(false) }) }

// Plug undoes Unplug.
func (i *Interface) Plug() { i.host.reconfigure(func() { i.setCarrier(true) }) }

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
	i.lan, i.addrs = lan, parsePrefixes(addrs)
	if lan != nil {
		lan.ports = append(lan.ports, i)
		if len(addrs) == 0 {
			i.addrs = []netip.Prefix{lan.nextAddr()}
		}
	}
}

func (i *Interface) setCarrier(on bool) {
	i.flags &^= net.FlagRunning
	if on {
		i.flags |= net.FlagRunning
	}
}

// live reports whether packets pass between i and a LAN.
func (i *Interface) live() bool {
	return i.lan != nil && i.flags&net.FlagRunning != 0 && !i.host.crashed
}

func (i *Interface) has(addr netip.Addr) bool {
	return slices.ContainsFunc(i.addrs, func(p netip.Prefix) bool { return p.Addr() == addr.WithZone("") })
}

// zoned returns addr as i's host writes it.
func (i *Interface) zoned(addr netip.Addr) netip.Addr {
	if addr.Is6() && addr.IsLinkLocalUnicast() {
		return addr.WithZone(i.name)
	}
	return addr
}

func parsePrefixes(texts []string) (prefixes []netip.Prefix) {
	for _, text := range texts {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(list, func(v T) bool { return v == unwanted })
}
