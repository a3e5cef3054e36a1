package network

import (
	"net/netip"
	"slices"
)

// dockerBridge is the address that nearly every host with Docker has.
var dockerBridge = netip.AddrFrom4([4]byte{172, 17, 0, 1})

// isStockBridgeAddr reports whether addr is one that Docker, Podman or libvirt gives a bridge by default.
func isStockBridgeAddr(addr netip.Addr) bool {
	if !addr.Is4() {
		return false
	}
	b := addr.As4()
	return b[0] == 172 && b[1] >= 17 && b[1] <= 31 && b[2] == 0 && b[3] == 1 ||
		b == [4]byte{10, 88, 0, 1} || b == [4]byte{192, 168, 122, 1}
}

// ForeignBridges returns those of one machine's addresses that belong to its container
// bridges, if it is not the host with the local interfaces. From here they lead nowhere,
// or to this host. A machine with no other routable address has none, and an address
// that a router could have, such as 172.20.0.1, is no bridge's if it is the only IPv4 one.
func ForeignBridges(addrs []netip.Addr, local []Interface) (bridges []netip.Addr) {
	elsewhere := false
	usual := func(addr netip.Addr) bool {
		return isStockBridgeAddr(addr) && (addr == dockerBridge || addr.As4()[0] != 172 ||
			slices.ContainsFunc(addrs, func(other netip.Addr) bool { return other.Is4() && other.IsGlobalUnicast() && other != addr }))
	}
	for _, addr := range addrs {
		own := slices.IndexFunc(local, func(i Interface) bool { return i.Has(addr) })
		switch {
		case !addr.IsGlobalUnicast():
		case own >= 0 && !local[own].isContainerBridge():
			return nil
		case own >= 0, usual(addr) && !slices.ContainsFunc(local, func(i Interface) bool { return i.OnLink(addr) }):
			bridges = append(bridges, addr)
		default:
			elsewhere = true
		}
	}
	if !elsewhere {
		return nil
	}
	return bridges
}

// ValidOn returns those of one machine's addresses to give to the hosts on link, for protocols
// that cannot put them in order. Link is one of local, or zero for hosts beyond a router.
//
// Addresses on the link itself leave no room for others, but for public ones of the other
// family. Failing those, routable ones are given, and then link-local ones. Those inside the
// local container bridges are given only there and on the loopback.
func ValidOn(link Interface, addrs []netip.Addr, local []Interface) []netip.Addr {
	onAny := func(addr netip.Addr, kind func(Interface) bool) bool {
		return slices.ContainsFunc(local, func(i Interface) bool { return i.OnLink(addr) && kind(i) })
	}
	foreign := ForeignBridges(addrs, local)
	addrs = slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
		switch {
		case slices.Contains(foreign, addr):
			return true
		case link.IsLoopback():
			return false
		case addr.IsLinkLocalUnicast():
			return link.Name == "" || !link.Has(addr) && slices.ContainsFunc(local, func(i Interface) bool { return i.Has(addr) })
		}
		return addr.IsLoopback() || !link.OnLink(addr) && onAny(addr, Interface.isContainerBridge)
	})
	near := func(addr netip.Addr) bool {
		switch {
		case link.IsLoopback():
			return addr.IsGlobalUnicast() && onAny(addr, Interface.isLAN)
		case addr.IsLinkLocalUnicast():
			return link.OnLink(addr) && link.isLAN() && !link.hasRoutable()
		}
		return link.OnLink(addr)
	}
	unbridged := func(addr netip.Addr) bool { return addr.IsGlobalUnicast() && !onAny(addr, Interface.isContainerBridge) }
	for _, best := range []func(netip.Addr) bool{near, unbridged, netip.Addr.IsGlobalUnicast, netip.Addr.IsLinkLocalUnicast} {
		if !slices.ContainsFunc(addrs, best) {
			continue
		}
		return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
			outdone := slices.ContainsFunc(addrs, func(other netip.Addr) bool { return other.Is4() == addr.Is4() && best(other) })
			return !best(addr) && (outdone || addr.IsPrivate() || !unbridged(addr))
		})
	}
	return addrs
}

func (i Interface) isLAN() bool { return !i.IsLoopback() && !i.isTunnel() && !i.isContainerBridge() }

func (i Interface) hasRoutable() bool {
	return slices.ContainsFunc(i.Addrs, func(p netip.Prefix) bool { return !p.Addr().IsLinkLocalUnicast() })
}

// lacksFamily reports whether the local interfaces lead to other networks only in the family that addr is not of.
func lacksFamily(local []Interface, addr netip.Addr) bool {
	has := func(v4 bool) bool {
		return slices.ContainsFunc(local, func(i Interface) bool {
			return !i.isContainerBridge() &&
				slices.ContainsFunc(i.Addrs, func(p netip.Prefix) bool { return p.Addr().Is4() == v4 && p.Addr().IsGlobalUnicast() })
		})
	}
	return addr.IsGlobalUnicast() && !has(addr.Is4()) && has(!addr.Is4())
}
