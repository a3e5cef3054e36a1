package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/repair"
)

// The groups, in order of preference. An interface uses the first that it can.
var groups = []netip.AddrPort{
	netip.MustParseAddrPort("239.255.71.60:7160"),
	netip.MustParseAddrPort("[ff12::7160]:7160"),
}

const (
	// ethernetMTU caps packets, since a peer may lack jumbo frames that this host has.
	ethernetMTU = 1500
	minMTU      = 576
	// ipOverhead is the IPv6 and UDP headers.
	ipOverhead = 48
)

// multicast keeps a pair of sockets on each interface, and seals and opens their datagrams.
type multicast struct {
	links   *network.Links // nil if multicast is off
	sealer  *secure.Sealer
	logger  *slog.Logger
	heard   func(d *repair.Datagram, by *socket, from netip.AddrPort)
	sockets atomic.Pointer[[]*socket]
	readers sync.WaitGroup
}

type socket struct {
	iface    network.Interface
	group    netip.AddrPort
	listener network.PacketConn // receives the group
	sender   network.PacketConn // sends everything, and receives NACKs and repairs
	failures network.Streak     // of multicast sends
}

// link names the socket to followers. It is never 0.
func (s *socket) link() uint64 { return uint64(s.iface.Index) + 1 }

func newMulticast(ctx context.Context, config Config, heard func(*repair.Datagram, *socket, netip.AddrPort)) (*multicast, error) {
	m := &multicast{sealer: secure.NewSealer(ctx, "bus"), logger: config.Logger, heard: heard}
	m.sockets.Store(new([]*socket))
	if config.NoMulticast || !m.sealer.Allowed() {
		return m, nil
	}
	var err error
	m.links, err = network.Watch(ctx, config.Interfaces)
	return m, err
}

// run follows the interfaces until ctx ends.
func (m *multicast) run(ctx context.Context) {
	if m.links == nil {
		return
	}
	defer m.links.Close()
	for ctx.Err() == nil {
		ifaces, changed := m.links.Current()
		m.use(ctx, ifaces)
		_ = wake.On(ctx, changed)
	}
	m.use(ctx, nil)
	m.readers.Wait()
}

func (m *multicast) use(ctx context.Context, ifaces []network.Interface) {
	old := slices.Clone(*m.sockets.Load())
	var sockets []*socket
	for _, iface := range ifaces {
		i := slices.IndexFunc(old, func(s *socket) bool {
			return s.iface.Index == iface.Index && s.iface.MTU == iface.MTU && slices.Equal(s.iface.Addrs, iface.Addrs)
		})
		if i >= 0 {
			sockets, old = append(sockets, old[i]), slices.Delete(old, i, i+1)
		} else if s, err := m.open(ctx, iface); err == nil {
			sockets = append(sockets, s)
		} else {
			m.logger.Debug("the bus cannot multicast", "iface", iface.Name, "err", err)
		}
	}
	m.sockets.Store(&sockets)
	for _, s := range old {
		s.listener.Close()
		s.sender.Close()
	}
}

func (m *multicast) open(ctx context.Context, iface network.Interface) (_ *socket, err error) {
	stack := network.From(ctx)
	for _, group := range groups {
		s := &socket{iface: iface, group: group}
		if s.listener, err = stack.ListenGroup(ctx, iface, group); err != nil {
			continue
		}
		if s.sender, err = stack.ListenLink(ctx, iface, group); err != nil {
			s.listener.Close()
			continue
		}
		m.readers.Go(func() { m.read(s, s.listener) })
		m.readers.Go(func() { m.read(s, s.sender) })
		return s, nil
	}
	return nil, err
}

func (m *multicast) read(s *socket, conn network.PacketConn) {
	sealed, plain := make([]byte, ethernetMTU), make([]byte, 0, ethernetMTU)
	for failures := 0; failures < 100; {
		n, from, err := conn.ReadFrom(sealed)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // Some systems report here that an earlier datagram was refused.
			failures++
			continue
		}
		failures = 0
		if opened, err := m.sealer.Open(plain, sealed[:n]); err == nil {
			if d, ok := repair.Parse(opened); ok {
				m.heard(&d, s, from)
			}
		}
	}
}

// payloadSize returns how much of the stream fits in a packet on every interface.
func (m *multicast) payloadSize() int {
	mtu := ethernetMTU
	for _, s := range *m.sockets.Load() {
		if s.iface.MTU > 0 { // Windows gives -1 for its loopback.
			mtu = min(mtu, max(s.iface.MTU, minMTU))
		}
	}
	return mtu - ipOverhead - m.sealer.Overhead() - repair.Overhead
}

func (m *multicast) allLinks() (links []uint64) {
	for _, s := range *m.sockets.Load() {
		links = append(links, s.link())
	}
	return links
}

func (m *multicast) send(links []uint64, d *repair.Datagram) {
	for _, s := range *m.sockets.Load() {
		if slices.Contains(links, s.link()) {
			m.sendTo(s, s.group, d)
		}
	}
}

var datagramBuffers = sync.Pool{New: func() any { return new([2][ethernetMTU]byte) }}

// sendTo does not retry. Receivers treat a failure like any other loss.
func (m *multicast) sendTo(by *socket, to netip.AddrPort, d *repair.Datagram) {
	buffers := datagramBuffers.Get().(*[2][ethernetMTU]byte)
	defer datagramBuffers.Put(buffers)
	err := by.sender.WriteTo(m.sealer.Seal(buffers[1][:0], d.Append(buffers[0][:0])), to)
	if to == by.group && by.failures.Note(err) {
		m.logger.Warn("the bus's multicast keeps failing, so peers there are served by TCP", "iface", by.iface.Name, "err", err)
	}
}
