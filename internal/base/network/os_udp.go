package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	// receiveBuffer rides out bursts. The system may grant less.
	receiveBuffer = 4 << 20
	// hopLimit is what RFC 6762 §11 asks of everything that mDNS sends.
	hopLimit = 255
)

func (osStack) ListenUDP(_ context.Context, addr netip.Addr, port uint16) (PacketConn, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
	if err != nil {
		return nil, err
	}
	return newUDPConn(conn), nil
}

func (osStack) ListenLink(_ context.Context, iface Interface, group netip.AddrPort) (PacketConn, error) {
	source, err := iface.MulticastSource(group.Addr())
	if err != nil {
		return nil, err
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(source, 0)))
	if err != nil {
		return nil, err
	}
	return sendBy(conn, iface, source)
}

// sendBy makes conn's packets leave by iface, whatever the routes say, and
// reach this host's other sockets too. It closes conn on failure.
func sendBy(conn *net.UDPConn, iface Interface, source netip.Addr) (PacketConn, error) {
	c := newUDPConn(conn)
	var err error
	if source.Is4() {
		p := ipv4.NewPacketConn(conn)
		err = errors.Join(p.SetMulticastInterface(iface.std()), p.SetMulticastLoopback(true),
			p.SetMulticastTTL(hopLimit), p.SetTTL(hopLimit))
		if runtime.GOOS == "linux" {
			control := ipv4.ControlMessage{IfIndex: iface.Index}
			if iface.IsLoopback() {
				control.Src = source.AsSlice() // Left to the kernel, it is 0.0.0.0.
			}
			c.control = control.Marshal()
		}
	} else {
		p := ipv6.NewPacketConn(conn)
		err = errors.Join(p.SetMulticastInterface(iface.std()), p.SetMulticastLoopback(true),
			p.SetMulticastHopLimit(hopLimit), p.SetHopLimit(hopLimit))
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("multicast on %s: %w", iface.Name, err)
	}
	return c, nil
}

func (i Interface) std() *net.Interface {
	return &net.Interface{Index: i.Index, Name: i.Name, MTU: i.MTU, Flags: i.Flags}
}

type udpConn struct {
	conn    *net.UDPConn
	control []byte // sent with every packet
}

func newUDPConn(conn *net.UDPConn) *udpConn {
	_ = conn.SetReadBuffer(receiveBuffer) // The default size works too.
	return &udpConn{conn: conn}
}

func (c *udpConn) ReadFrom(buf []byte) (int, netip.AddrPort, error) {
	n, from, err := c.conn.ReadFromUDPAddrPort(buf)
	return n, unmap(from), err
}

func (c *udpConn) WriteTo(packet []byte, to netip.AddrPort) error {
	_, _, err := c.conn.WriteMsgUDPAddrPort(packet, c.control, to)
	return err
}

func (c *udpConn) LocalAddr() netip.AddrPort {
	return unmap(c.conn.LocalAddr().(*net.UDPAddr).AddrPort())
}

func (c *udpConn) Close() error { return c.conn.Close() }

func unmap(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}
