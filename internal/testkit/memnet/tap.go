package memnet

import (
	"net/netip"
	"slices"
	"time"
)

// A Packet is a datagram, or a piece of a stream, as it was sent.
// It may not have arrived.
type Packet struct {
	At             time.Time
	From           *Host
	Source, Target netip.AddrPort
	Data           []byte
	Stream         bool

	// Of a datagram only:
	Interface string // the name of the one that it left by
	Fragments int    // 1 if it fits that interface's MTU
}

// Multicast reports whether p was sent to a group, on any interface but the loopback.
func (p Packet) Multicast() bool { return p.Target.Addr().IsMulticast() && p.Interface != "lo" }

// A Tap records packets.
type Tap struct {
	net     *Network
	keep    func(Packet) bool
	packets []Packet
}

// Tap records from now on the packets that keep accepts, such as
// Packet.Multicast, or all if it is nil. Keep must not call the network.
func (n *Network) Tap(keep func(Packet) bool) *Tap {
	tap := &Tap{net: n, keep: keep}
	n.change(func() { n.taps = append(n.taps, tap) })
	return tap
}

// Packets returns what has been recorded so far.
func (t *Tap) Packets() []Packet {
	t.net.mu.Lock()
	defer t.net.mu.Unlock()
	return slices.Clone(t.packets)
}

func (n *Network) observe(packet Packet) {
	for _, tap := range n.taps {
		packet.At = time.Now()
		if tap.keep == nil || tap.keep(packet) {
			packet.Data = slices.Clone(packet.Data)
			tap.packets = append(tap.packets, packet)
		}
	}
}
