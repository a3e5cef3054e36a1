package memnet

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/network"
)

const (
	maxDatagram   = 65507
	receiveBuffer = 4 << 20 // a socket drops datagrams beyond this many unread bytes
)

type datagram struct {
	data []byte
	from netip.AddrPort
}

type socket struct {
	boot   *boot
	addr   netip.AddrPort // a group's, if it has joined one
	iface  *Interface     // by which its multicast leaves, if it is tied to one
	source netip.Addr     // of what it sends, where the route does not choose
	queue  []datagram
	queued int
	closed bool
	wake   sync.Cond
}

func (b *boot) ListenUDP(_ context.Context, addr netip.Addr, port uint16) (network.PacketConn, error) {
	b.net.mu.Lock()
	defer b.net.mu.Unlock()
	s := &socket{addr: netip.AddrPortFrom(addr, port)}
	if !addr.IsUnspecified() {
		s.source = addr
	}
	return b.open(s)
}

func (b *boot) ListenGroup(_ context.Context, iface network.Interface, group netip.AddrPort) (network.PacketConn, error) {
	return b.openOn(iface, group, true)
}

func (b *boot) ListenLink(_ context.Context, iface network.Interface, group netip.AddrPort) (network.PacketConn, error) {
	return b.openOn(iface, group, false)
}

func (b *boot) openOn(iface network.Interface, group netip.AddrPort, join bool) (network.PacketConn, error) {
	source, err := iface.MulticastSource(group.Addr())
	if err != nil {
		return nil, err
	}
	b.net.mu.Lock()
	defer b.net.mu.Unlock()
	at := slices.IndexFunc(b.host.ifaces, func(i *Interface) bool { return i.Index == iface.Index })
	if at < 0 {
		return nil, &net.OpError{Op: "listen", Net: "udp", Err: syscall.ENODEV}
	}
	s := &socket{addr: netip.AddrPortFrom(source, 0), iface: b.host.ifaces[at], source: source}
	if join {
		s.addr = group
	}
	return b.open(s)
}

func (b *boot) open(s *socket) (_ network.PacketConn, err error) {
	if b.dead || !s.addr.Addr().IsMulticast() {
		taken := collect.Map(b.sockets, (*socket).LocalAddr)
		if s.addr, err = b.bind(s.addr, taken); err != nil {
			return nil, &net.OpError{Op: "listen", Net: "udp", Addr: net.UDPAddrFromAddrPort(s.addr), Err: err}
		}
	}
	s.boot, s.wake.L = b, &b.net.mu
	b.sockets = append(b.sockets, s)
	return s, nil
}

func (s *socket) ReadFrom(buf []byte) (int, netip.AddrPort, error) {
	s.wake.L.Lock()
	defer s.wake.L.Unlock()
	for len(s.queue) == 0 {
		if s.closed {
			return 0, netip.AddrPort{}, &net.OpError{Op: "read", Net: "udp", Err: net.ErrClosed}
		}
		s.wake.Wait()
	}
	d := s.queue[0]
	s.queue, s.queued = s.queue[1:], s.queued-len(d.data)
	return copy(buf, d.data), d.from, nil
}

func (s *socket) WriteTo(packet []byte, to netip.AddrPort) error {
	s.wake.L.Lock()
	defer s.wake.L.Unlock()
	var err error
	switch {
	case s.closed:
		err = net.ErrClosed
	case len(packet) > maxDatagram:
		err = syscall.EMSGSIZE
	case s.source.IsValid() && s.boot.host.holder(s.source) == nil, to.Addr().IsMulticast() && s.iface == nil:
		err = syscall.ENETUNREACH
	default:
		s.send(slices.Clone(packet), to)
		return nil
	}
	return &net.OpError{Op: "write", Net: "udp", Addr: net.UDPAddrFromAddrPort(to), Err: err}
}

func (s *socket) send(data []byte, to netip.AddrPort) {
	n, host := s.boot.net, s.boot.host
	out, source := s.iface, s.source
	var receivers []*Interface
	if to.Addr().IsMulticast() {
		receivers = []*Interface{out}
		if out.live() && !out.lan.faults.NoMulticast {
			receivers = append(receivers, without(slices.Clone(out.lan.ports), out)...)
		}
	} else if p, ok := host.route(to.Addr()); ok && (!source.IsLoopback() || p.in.host == host) {
		out, receivers = p.out, []*Interface{p.in}
		if !source.IsValid() || s.addr.Addr().IsMulticast() {
			source = p.source
		}
	}
	packet := Packet{From: host, Source: netip.AddrPortFrom(source, s.addr.Port()), Target: to, Data: data, Fragments: 1}
	if out != nil {
		packet.Interface, packet.Fragments = out.Name, fragments(len(data), out.MTU, to.Addr())
	}
	n.observe(packet)
	for _, in := range receivers {
		switch {
		case in == out:
			in.receive(packet)
		case in.live() && !n.blocked[[2]*Host{host, in.host}]:
			in.lan.transmit(packet, in)
		}
	}
}

func fragments(size, mtu int, to netip.Addr) int {
	const udpHeader = 8
	room := mtu - 20
	if to.Is6() {
		room = mtu - 40
	}
	return (size + udpHeader + room - 1) / room
}

// transmit subjects one receiver's copy of packet to the LAN's faults.
func (l *LAN) transmit(packet Packet, in *Interface) {
	n, faults := l.net, l.faults
	for range packet.Fragments {
		if n.random.Float64() < faults.Loss {
			return
		}
	}
	copies := 1
	if n.random.Float64() < faults.Duplication {
		copies++
	}
	for range copies {
		delay := faults.Delay + time.Duration(n.random.Int64N(int64(faults.Jitter)+1))
		if delay == 0 {
			in.receive(packet)
			continue
		}
		time.AfterFunc(delay, func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			in.receive(packet)
		})
	}
}

// receive hands packet to the sockets that it is meant for, once neither host is paused.
func (i *Interface) receive(packet Packet) {
	for _, host := range []*Host{packet.From, i.host} {
		if host.paused {
			host.held = append(host.held, func() { i.receive(packet) })
			return
		}
	}
	target := i.Zoned(packet.Target.Addr().WithZone(""))
	from := netip.AddrPortFrom(i.Zoned(packet.Source.Addr()), packet.Source.Port())
	for _, s := range i.host.boot.sockets {
		wanted := covers(s.addr.Addr(), target)
		if target.IsMulticast() {
			wanted = s.addr.Addr() == target && s.iface == i
		}
		if wanted && s.addr.Port() == packet.Target.Port() && s.queued+len(packet.Data) <= receiveBuffer {
			s.queue, s.queued = append(s.queue, datagram{packet.Data, from}), s.queued+len(packet.Data)
			s.wake.Signal()
		}
	}
}

func (s *socket) LocalAddr() netip.AddrPort { return s.addr }

func (s *socket) Close() error {
	s.wake.L.Lock()
	defer s.wake.L.Unlock()
	s.close()
	return nil
}

func (s *socket) close() {
	s.closed, s.queue = true, nil
	s.boot.sockets = without(s.boot.sockets, s)
	s.wake.Broadcast()
}
