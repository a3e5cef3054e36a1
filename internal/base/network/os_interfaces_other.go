//go:build !linux

package network

import (
	"context"
	"net"
	"net/netip"

	"github.com/djinn/djinn/internal/base/wake"
)

func (osStack) Interfaces() ([]Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []Interface
	for _, link := range links {
		addrs, err := link.Addrs()
		if err != nil {
			continue // It has just been removed.
		}
		iface := Interface{Index: link.Index, Name: link.Name, MTU: link.MTU, Flags: link.Flags}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				iface.Addrs = append(iface.Addrs, prefix)
			}
		}
		all = append(all, iface)
	}
	return all, nil
}

func (osStack) NotifyChanges(ctx context.Context, changed func()) {
	wake.Every(ctx, pollInterval, changed)
}
