package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// ListenGroup has three ways. Linux binds the group's address. macOS and the BSDs
// cannot send from such a socket, so they bind the wildcard, and drop what was
// sent elsewhere. Windows can neither bind a group nor tell where a packet was
// sent, so its socket may also receive unicast to the group's port.
func (s osStack) ListenGroup(_ context.Context, iface Interface, group netip.AddrPort) (PacketConn, error) {
	source, err := iface.MulticastSource(group.Addr())
	if err != nil {
		return nil, err
	}
	join := joinAtWildcard
	if s.system == "linux" {
		join = joinAtGroup
	}
	conn, err := join(iface, group)
	if err != nil {
		return nil, fmt.Errorf("join %s on %s: %w", group, iface.Name, err)
	}
	joined, err := sendBy(conn, iface, source)
	if err != nil || s.system == "linux" || s.system == "windows" {
		return joined, err
	}
	filtered := &groupFilter{PacketConn: joined, conn: conn, index: iface.Index, group: group.Addr()}
	if group.Addr().Is4() {
		err = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst|ipv4.FlagInterface, true)
	} else {
		err = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst|ipv6.FlagInterface, true)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("join %s on %s: %w", group, iface.Name, err)
	}
	return filtered, nil
}

// joinAtWildcard shares the port with other programs, such as mDNSResponder.
func joinAtWildcard(iface Interface, group netip.AddrPort) (*net.UDPConn, error) {
	family := "udp6"
	if group.Addr().Is4() {
		family = "udp4"
	}
	return net.ListenMulticastUDP(family, iface.std(), net.UDPAddrFromAddrPort(group))
}

// A groupFilter reads only what was sent to one group on one interface.
type groupFilter struct {
	PacketConn
	conn  *net.UDPConn
	index int
	group netip.Addr
}

func (f *groupFilter) ReadFrom(buf []byte) (int, netip.AddrPort, error) {
	var control [128]byte
	for {
		n, controlSize, _, from, err := f.conn.ReadMsgUDPAddrPort(buf, control[:])
		if err != nil || f.wants(control[:controlSize]) {
			return n, unmap(from), err
		}
	}
}

func (f *groupFilter) wants(control []byte) bool {
	if f.group.Is4() {
		var m ipv4.ControlMessage
		return m.Parse(control) == nil && m.IfIndex == f.index && m.Dst.Equal(f.group.AsSlice())
	}
	var m ipv6.ControlMessage
	return m.Parse(control) == nil && m.IfIndex == f.index && m.Dst.Equal(f.group.AsSlice())
}
