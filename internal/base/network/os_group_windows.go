package network

import (
	"net"
	"net/netip"
)

// joinGroup binds the wildcard address, as Windows cannot bind a group's. The
// socket may therefore also receive unicast to the group's port.
func joinGroup(iface Interface, group netip.AddrPort) (*net.UDPConn, error) {
	family := "udp6"
	if group.Addr().Is4() {
		family = "udp4"
	}
	return net.ListenMulticastUDP(family, iface.std(), net.UDPAddrFromAddrPort(group))
}
