package dnssd

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/network"
)

const mdnsPort = 5353

var (
	groupV4 = netip.MustParseAddrPort("224.0.0.251:5353")
	groupV6 = netip.MustParseAddrPort("[ff02::fb]:5353")
)

// A linkID is one address family on one interface: the reach of one multicast.
type linkID struct {
	index int
	v6    bool
}

type link struct {
	network.Interface
	v6 bool
}

// linksOf lists the families in which iface can multicast.
func linksOf(iface network.Interface) []link {
	var links []link
	for _, l := range []link{{iface, false}, {iface, true}} {
		if _, err := iface.MulticastSource(l.group().Addr()); err == nil {
			links = append(links, l)
		}
	}
	return links
}

func (l link) id() linkID { return linkID{l.Index, l.v6} }

func (l link) same(other link) bool {
	return l.id() == other.id() && l.Name == other.Name && l.MTU == other.MTU && slices.Equal(l.Addrs, other.Addrs)
}

func (l link) group() netip.AddrPort {
	if l.v6 {
		return groupV6
	}
	return groupV4
}

// splitter cuts packets to the link's MTU, and to Ethernet's if that is less.
func (l link) splitter(response bool) *splitter {
	const ethernet, ipv6AndUDP = 1500, 48
	mtu := ethernet
	if l.MTU > 0 {
		mtu = min(l.MTU, ethernet)
	}
	return &splitter{limit: mtu - ipv6AndUDP, response: response}
}

// reaches reports whether addr is a neighbour, so that no router is involved.
func (l link) reaches(addr netip.Addr) bool {
	return l.IsLoopback() || addr.IsLinkLocalUnicast() || l.OnLink(addr.WithZone(""))
}

func (l link) owns(addr netip.Addr) bool { return l.IsLoopback() || l.Has(addr) }

// unsuited reports whether addr can mean nothing to the link's other hosts.
func (l link) unsuited(addr netip.Addr) bool {
	return !addr.IsValid() || addr.IsUnspecified() || addr.IsMulticast() || addr.IsLoopback() && !l.IsLoopback()
}

// subnets lists those of the link's own family, in order.
func (l link) subnets() (subnets []netip.Prefix) {
	for _, prefix := range l.Addrs {
		if prefix.Addr().Is6() == l.v6 {
			subnets = append(subnets, prefix.Masked())
		}
	}
	collect.Sort(subnets, netip.Prefix.Compare)
	return slices.Compact(subnets)
}

// A datagram is a packet that the rules want sent.
type datagram struct {
	message
	link linkID
	to   netip.AddrPort
	// oneShot sends it from a free port, which makes responders answer at once.
	oneShot bool
}

func (l link) datagrams(to netip.AddrPort, packets []message) []datagram {
	out := make([]datagram, len(packets))
	for i, m := range packets {
		out[i] = datagram{message: m, link: l.id(), to: to}
	}
	return out
}

func between(least, most time.Duration) time.Duration { return least + rand.N(most-least) }

// spread is the random wait that keeps hosts from speaking at once (RFC 6762 §5.2, §6).
func spread() time.Duration { return between(20*time.Millisecond, 120*time.Millisecond) }

// sooner returns the earlier of two times, where zero means never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// reached reports whether a time that is set has come.
func reached(now, at time.Time) bool { return !at.IsZero() && !now.Before(at) }
