package dnsapi

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/lookup"
)

// A target is an endpoint that DNS can express: a port at an address, or else at a host name.
type target struct {
	addr netip.Addr
	host string
	port uint16
}

func targetsOf(item lookup.Item) (targets []target) {
	for _, endpoint := range item.Addrs("") {
		host, portText, _ := net.SplitHostPort(endpoint)
		port, _ := strconv.ParseUint(portText, 10, 16) // registrars accept only what parses
		addr, err := netip.ParseAddr(host)
		t := target{addr: addr.Unmap(), port: uint16(port)}
		switch {
		case t.addr.IsUnspecified() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost"):
			t.addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		case t.addr.Is6() && t.addr.IsLinkLocalUnicast():
			continue // useless without a zone, which a record cannot carry
		case err != nil:
			if _, ok := dns.IsDomainName(host); !ok {
				continue
			}
			t.host = dns.Fqdn(host)
		}
		targets = append(targets, t)
	}
	return targets
}

// An asker is where a question came from.
type asker struct {
	// local means on this machine, and onLink on a subnet of one of its interfaces.
	local, onLink bool
	subnet        netip.Prefix
}

func locate(addr netip.Addr, ifaces []network.Interface) asker {
	addr = addr.Unmap().WithZone("")
	if addr.IsLoopback() {
		return asker{local: true, onLink: true}
	}
	from := asker{onLink: addr.IsLinkLocalUnicast()}
	for _, iface := range ifaces {
		for _, prefix := range iface.Addrs {
			if prefix.Contains(addr) {
				from.onLink, from.subnet = true, prefix
				from.local = from.local || prefix.Addr() == addr
			}
		}
	}
	return from
}

// choose returns the targets to tell the asker of. Resolvers reorder addresses,
// so a worse one has to be left out: those off the asker's subnet yield to those
// on it. Loopback is a last resort even for this machine, where a forwarder may
// be asking for another.
func (a asker) choose(targets []target) []target {
	elsewhere := slices.ContainsFunc(targets, func(t target) bool { return !t.addr.IsLoopback() })
	return slices.DeleteFunc(slices.Clone(targets), func(t target) bool {
		if t.addr.IsLoopback() {
			return !a.local || elsewhere
		}
		return !a.subnet.Contains(t.addr) && slices.ContainsFunc(targets, func(other target) bool {
			return other.port == t.port && other.addr.Is4() == t.addr.Is4() && a.subnet.Contains(other.addr)
		})
	})
}
