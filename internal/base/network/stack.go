// Package network is Djinn's view of the host: its interfaces, sockets, name
// and wall clock. Tests replace all of it by putting a Stack in the context.
package network

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// A Stack is one host's network. Its methods are safe for concurrent use.
type Stack interface {
	// Dial opens a TCP connection to "host:port".
	Dial(ctx context.Context, addr string) (net.Conn, error)
	// Listen accepts TCP connections at "host:port". An empty host means every address.
	Listen(ctx context.Context, addr string) (net.Listener, error)

	// ListenUDP opens a unicast socket. A zero address means every address.
	ListenUDP(ctx context.Context, addr netip.Addr, port uint16) (PacketConn, error)
	// ListenGroup opens a socket that receives what is sent to group on iface
	// alone, by this host too, and no unicast. What it writes leaves by iface,
	// from the group's port. Any number of sockets may share a group.
	ListenGroup(ctx context.Context, iface Interface, group netip.AddrPort) (PacketConn, error)
	// ListenLink opens a socket on a free port, in group's address family. Its
	// multicast leaves by iface, and it receives the unicast answers.
	ListenLink(ctx context.Context, iface Interface, group netip.AddrPort) (PacketConn, error)

	// Interfaces lists every interface, usable or not.
	Interfaces() ([]Interface, error)
	// NotifyChanges calls changed whenever Interfaces may have changed. It
	// blocks until ctx ends.
	NotifyChanges(ctx context.Context, changed func())

	// Hostname is the name that people know the host by.
	Hostname() string
	// WallClock reads the clock that can be set, and that runs on during sleep.
	WallClock() time.Time
}

// A PacketConn is a UDP socket. Close unblocks ReadFrom with net.ErrClosed.
type PacketConn interface {
	// ReadFrom reads one datagram. A link-local sender carries its zone.
	ReadFrom(buf []byte) (n int, from netip.AddrPort, err error)
	WriteTo(packet []byte, to netip.AddrPort) error
	LocalAddr() netip.AddrPort
	Close() error
}

// An Interface is a network interface at one moment.
type Interface struct {
	Index int
	Name  string
	MTU   int
	Flags net.Flags
	// Addrs holds each address with its subnet's length, without a zone.
	Addrs []netip.Prefix
}

type stackKey struct{}

// With returns a context under which everything uses stack.
func With(ctx context.Context, stack Stack) context.Context {
	return context.WithValue(ctx, stackKey{}, stack)
}
