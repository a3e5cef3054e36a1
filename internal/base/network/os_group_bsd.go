//go:build unix && !linux

package network

import "net/netip"

// receiveOnlyFrom has nothing to do: BSD sockets receive only what they joined.
func receiveOnlyFrom(int, Interface, netip.Addr) error { return nil }
