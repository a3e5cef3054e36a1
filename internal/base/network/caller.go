package network

import (
	"net"
	"net/netip"
	"slices"
	"time"
)

// A Caller is one connection from another machine.
type Caller struct {
	From, To netip.Addr
	// Silence is how long nothing has arrived on it.
	Silence time.Duration
}

// Carries reports whether i has addr, and a carrier.
func (i Interface) Carries(addr netip.Addr) bool {
	const live = net.FlagUp | net.FlagRunning
	return i.Flags&live == live && i.Has(addr)
}

// Stranded reports whether a connection's local address belongs to none of all the host's interfaces.
func Stranded(local net.Addr, all []Interface) bool {
	addr, err := netip.ParseAddrPort(local.String())
	return err == nil && !addr.Addr().IsLoopback() && !slices.ContainsFunc(all, func(i Interface) bool { return i.Has(addr.Addr().Unmap()) })
}
