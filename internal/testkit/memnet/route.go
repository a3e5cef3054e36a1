package memnet

import "net/netip"

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A path leads from one host's interface to another's, or to its own.
type path struct {
	out, in *Interface
	source  netip.Addr // without a zone
}

// holder returns the interface of h that has addr, or nil.
func (h *Host) holder(addr netip.Addr) *Interface {
	if addr.Is4() && addr.IsLoopback() {
		return h.ifaces[0]
	}
	for _, iface := range h.ifaces {
		if iface.Has(addr) && iface.Zoned(addr) == addr {
			return iface
		}
	}
	return nil
}

// route finds the wires from h to addr. As in IP, a subnet of h's own captures
// its addresses, whether or not anyone there has them. Blocks are not considered.
func (h *Host) route(addr netip.Addr) (path, bool) {
	if own := h.holder(addr); own != nil {
		return path{own, own, addr.WithZone("")}, !h.crashed
	}
	captured := false
	for _, out := range h.ifaces {
		for _, subnet := range out.Addrs {
			if out.Zoned(addr) == addr && subnet.Contains(addr.WithZone("")) {
				captured = true
				if in := out.lan.find(addr); in != nil && out.live() {
					return path{out, in, subnet.Addr()}, true
				}
			}
		}
	}
	if captured || addr.IsLinkLocalUnicast() {
		return path{}, false
	}
	for _, out := range h.ifaces {
		for _, lan := range h.net.lans {
			if !out.live() || !h.net.routed[[2]*LAN{out.lan, lan}] {
				continue
			}
			for _, own := range out.Addrs {
				if in := lan.find(addr); in != nil && own.Addr().Is4() == addr.Is4() && !own.Addr().IsLinkLocalUnicast() {
					return path{out, in, own.Addr()}, true
				}
			}
		}
	}
	return path{}, false
}

// find returns the live interface on l that has addr, or nil. A nil LAN has none.
func (l *LAN) find(addr netip.Addr) *Interface {
	if l == nil {
		return nil
	}
	for _, port := range l.ports {
		if port.live() && port.Has(addr) {
			return port
		}
	}
	return nil
}

// carries reports whether a connection's bytes now get from one host to another.
func (n *Network) carries(from *Host, source netip.Addr, to *Host, target netip.Addr) bool {
	p, ok := from.route(target)
	return ok && p.in.host == to && from.holder(source) != nil &&
		!from.paused && !to.paused && !n.blocked[[2]*Host{from, to}]
}
