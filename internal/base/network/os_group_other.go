//go:build !linux

package network

import (
	"errors"
	"net"
	"net/netip"
)

// joinAtGroup is Linux's way alone.
func joinAtGroup(Interface, netip.AddrPort) (*net.UDPConn, error) { return nil, errors.ErrUnsupported }
