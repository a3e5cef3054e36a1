package network

import (
	"net"
	"net/netip"
	"slices"

	"github.com/djinn/djinn/internal/base/collect"
)

// Addrs returns the addresses to advertise, best first and without zones: LAN
// IPv4, LAN IPv6, tunnels, the link-local addresses of interfaces that have no
// other, and container bridges. Loopback comes last, and only if nothing
// before the bridges exists. Within a kind the order is that of ifaces.
func Addrs(ifaces []Interface) []netip.Addr {
	var lan4, lan6, tunnels, linkLocal, bridges, loopback []netip.Addr
	for _, iface := range ifaces {
		for _, prefix := range iface.Addrs {
			switch addr := prefix.Addr(); {
			case iface.IsLoopback():
				if addr.Is4() && addr.IsLoopback() && loopback == nil {
					loopback = append(loopback, addr)
				}
			case addr.IsLinkLocalUnicast():
				// Every container brings a veth with such an address, at which nobody can be reached.
				if !iface.hasRoutable() && !iface.isContainerBridge() {
					linkLocal = append(linkLocal, addr)
				}
			case iface.isContainerBridge():
				bridges = append(bridges, addr)
			case iface.isTunnel():
				tunnels = append(tunnels, addr)
			case addr.Is4():
				lan4 = append(lan4, addr)
			default:
				lan6 = append(lan6, addr)
			}
		}
	}
	reachable := slices.Concat(lan4, lan6, tunnels, linkLocal)
	if len(reachable) > 0 {
		loopback = nil
	}
	return collect.Distinct(slices.Concat(reachable, bridges, loopback))
}

// Rank orders "host:port" addresses for dialling from the host that has the
// local interfaces. Those on one of its LANs come first. Next come its guests, inside
// its container bridges. Last come the bridges' own addresses, which lead to this host and
// not to the one that advertised them, and those of a family that it lacks. The order is otherwise kept, less repeats. A link-local
// IPv6 address with no zone is listed once for each LAN that it may be on.
func Rank(addrs []string, local []Interface) []string {
	var near, guests, far, last []string
	for _, text := range addrs {
		target, err := netip.ParseAddrPort(text)
		addr := target.Addr().Unmap()
		var lans []Interface
		bridged, bridge := false, addr == dockerBridge
		for _, iface := range local {
			switch {
			case !iface.OnLink(addr) || iface.IsLoopback():
			case iface.isContainerBridge():
				bridged, bridge = true, bridge || iface.Has(addr) || isStockBridgeAddr(addr)
			default:
				lans = append(lans, iface)
			}
		}
		switch {
		case err != nil: // a host name
			far = append(far, text)
		case len(lans) > 0 && needsZone(addr):
			for _, lan := range lans {
				far = append(far, netip.AddrPortFrom(lan.Zoned(addr), target.Port()).String())
			}
		case bridge && (len(lans) == 0 || addr == dockerBridge):
			last = append(last, text)
		case len(lans) > 0:
			near = append(near, text)
		case bridged && addr.IsGlobalUnicast():
			guests = append(guests, text)
		case bridged || lacksFamily(local, addr):
			last = append(last, text)
		default:
			far = append(far, text)
		}
	}
	return collect.Distinct(slices.Concat(near, guests, far, last))
}

// IsLocal reports whether the other end of a TCP connection is on this machine.
func IsLocal(conn net.Conn) bool {
	local, _ := conn.LocalAddr().(*net.TCPAddr)
	remote, _ := conn.RemoteAddr().(*net.TCPAddr)
	return local != nil && remote != nil && (remote.IP.IsLoopback() || remote.IP.Equal(local.IP))
}

// KeepLoopback drops, in place, the "host:port" addresses that are not on the loopback.
func KeepLoopback(addrs []string) []string {
	return slices.DeleteFunc(addrs, func(hostPort string) bool {
		host, _, _ := net.SplitHostPort(hostPort)
		addr, _ := netip.ParseAddr(host)
		return !addr.IsLoopback() && host != "localhost"
	})
}
