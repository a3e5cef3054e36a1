//go:build lab

package lab

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/djinn/djinn/internal/base/network"
)

// Context returns a context under which Djinn's packages, on any goroutine, use
// the host's network. Only IP addresses can be dialled. Test link-local IPv6
// with real programs instead: Go keeps one table of zones for a whole process.
func (h *Host) Context(ctx context.Context) context.Context {
	return network.With(ctx, stack{h, network.From(context.Background())})
}

// A stack makes each call to the operating system's from inside a host.
type stack struct {
	host *Host
	os   network.Stack
}

func inside[T any](s stack, call func() (T, error)) (result T, err error) {
	err = s.host.Do(func() (err error) { result, err = call(); return err })
	return result, err
}

func (s stack) Dial(ctx context.Context, addr string) (net.Conn, error) {
	// For a name, package net would start goroutines.
	if _, err := netip.ParseAddrPort(addr); err != nil {
		return nil, &net.AddrError{Err: "lab hosts dial IP addresses only", Addr: addr}
	}
	return inside(s, func() (net.Conn, error) { return s.os.Dial(ctx, addr) })
}

func (s stack) Listen(ctx context.Context, addr string) (net.Listener, error) {
	return inside(s, func() (net.Listener, error) { return s.os.Listen(ctx, addr) })
}

func (s stack) ListenUDP(ctx context.Context, addr netip.Addr, port uint16) (network.PacketConn, error) {
	return inside(s, func() (network.PacketConn, error) { return s.os.ListenUDP(ctx, addr, port) })
}

func (s stack) ListenGroup(ctx context.Context, iface network.Interface, group netip.AddrPort) (network.PacketConn, error) {
	return inside(s, func() (network.PacketConn, error) { return s.os.ListenGroup(ctx, iface, group) })
}

func (s stack) ListenLink(ctx context.Context, iface network.Interface, group netip.AddrPort) (network.PacketConn, error) {
	return inside(s, func() (network.PacketConn, error) { return s.os.ListenLink(ctx, iface, group) })
}

func (s stack) Interfaces() ([]network.Interface, error) { return inside(s, s.os.Interfaces) }

func (s stack) NotifyChanges(ctx context.Context, changed func()) {
	// It fails only once the lab is gone, and then nothing changes any more.
	_ = s.host.Do(func() error { s.os.NotifyChanges(ctx, changed); return nil })
	<-ctx.Done()
}

func (s stack) Hostname() string { return s.host.name }

func (s stack) WallClock() time.Time { return s.os.WallClock() }
