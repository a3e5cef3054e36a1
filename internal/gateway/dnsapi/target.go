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
	// protocol is the endpoint's, in lower case.
	protocol string
}

// transport is the label of RFC 2782 under which the target is found.
func (t target) transport() string {
	if t.protocol == "udp" {
		return "_udp"
	}
	return "_tcp"
}

func only(targets []target, keep func(target) bool) []target {
	return slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return !keep(t) })
}

func targetsOf(item lookup.Item) (targets []target) {
	onlyCalls := !slices.ContainsFunc(item.Endpoints, func(e lookup.Endpoint) bool { return e.Protocol != lookup.ProtocolDjinn })
	for _, endpoint := range item.Endpoints {
		if endpoint.Protocol == lookup.ProtocolDjinn && !onlyCalls {
			continue
		}
		host, portText, _ := net.SplitHostPort(endpoint.Addr)
		port, _ := strconv.ParseUint(portText, 10, 16) // registrars accept only what parses
		addr, err := netip.ParseAddr(host)
		t := target{addr: addr.Unmap(), port: uint16(port), protocol: strings.ToLower(endpoint.Protocol)}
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
	// link leads to the asker, and is zero if a router does. ifaces holds all of this machine's.
	link   network.Interface
	ifaces []network.Interface
}

func locate(addr netip.Addr, ifaces []network.Interface) asker {
	zone, addr := addr.Zone(), addr.Unmap().WithZone("")
	from := asker{local: addr.IsLoopback(), onLink: addr.IsLinkLocalUnicast(), ifaces: ifaces}
	for _, iface := range ifaces {
		if iface.OnLink(addr) && (zone == "" || zone == iface.Name || zone == strconv.Itoa(iface.Index)) {
			from.onLink, from.link, from.local = true, iface, from.local || iface.Has(addr)
		}
	}
	if from.local {
		from.onLink, from.link = true, network.Interface{Flags: net.FlagLoopback}
	}
	return from
}

// choose returns the targets to tell the asker of. Resolvers reorder addresses, so a
// worse one has to be left out. Loopback is a last resort even for this machine, where
// a forwarder may be asking for another.
func (a asker) choose(targets []target) []target {
	elsewhere := slices.ContainsFunc(targets, func(t target) bool { return !t.addr.IsLoopback() })
	byPort := map[uint16][]netip.Addr{}
	for _, t := range targets {
		if t.addr.IsValid() && (!t.addr.IsLoopback() || !elsewhere) {
			byPort[t.port] = append(byPort[t.port], t.addr)
		}
	}
	for port, addrs := range byPort {
		byPort[port] = network.ValidOn(a.link, addrs, a.ifaces)
	}
	return only(targets, func(t target) bool { return t.host != "" || slices.Contains(byPort[t.port], t.addr) })
}
