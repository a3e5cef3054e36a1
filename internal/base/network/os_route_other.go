//go:build !linux

package network

import (
	"net"
	"net/netip"
	"slices"
)

// RoutedInterfaces returns those by which the system may send to an IPv4 address. It sends nothing.
// Without reading the routes, that is each one but the loopback that is up and has such an address.
func RoutedInterfaces(netip.Addr) (routed []net.Interface, _ error) {
	all, err := osStack{}.Interfaces()
	for _, i := range all {
		if i.Flags&net.FlagUp != 0 && !i.IsLoopback() && slices.ContainsFunc(i.Addrs, func(p netip.Prefix) bool { return p.Addr().Is4() }) {
			routed = append(routed, net.Interface{Index: i.Index, Name: i.Name, MTU: i.MTU, Flags: i.Flags})
		}
	}
	return routed, err
}
