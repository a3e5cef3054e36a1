package lookupcmd

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/health"
)

// healthCheck returns all of the service's checks as one, or nil if it has none.
func (s service) healthCheck(ctx context.Context, node *djinn.Node) health.Check {
	var checks []health.Check
	for _, target := range s.checks {
		if target == "tcp" {
			checks = append(checks, s.tcpCheck(ctx, node))
		} else {
			check, _ := health.HTTP(target, s.checkTrust) // validate checked it
			checks = append(checks, check)
		}
	}
	for _, script := range s.checkCommands {
		checks = append(checks, health.Command(script, s.dir))
	}
	if checks == nil {
		return nil
	}
	return health.All(checks)
}

func (s service) loopback() string {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), s.port).String()
}

// tcpCheck tests the addresses that the item lists. With a port and an advertised
// address it tests the port, since the address may only work from outside.
func (s service) tcpCheck(ctx context.Context, node *djinn.Node) health.Check {
	listed, loopback := func() []string { return s.portAddrs(ctx, node) }, s.loopback()
	switch {
	case s.port == 0:
		return health.TCP(func() []string { return []string{s.advertise} })
	case s.advertise != "":
		cli.Note("%s is checked at port %d of this machine, and not at %s", s.label(), s.port, s.advertise)
		return health.TCP(func() []string { return append([]string{loopback}, listed()...) })
	}
	return func(ctx context.Context) error {
		err := health.TCP(listed)(ctx)
		accepts := func(addr string) bool { return health.TCP(func() []string { return []string{addr} })(ctx) == nil }
		switch {
		case err == nil:
		case accepts(loopback):
			return fmt.Errorf("port %d accepts only on the loopback: let the service listen on every address, or give --iface lo", s.port)
		case accepts(netip.AddrPortFrom(netip.IPv6Loopback(), s.port).String()): // as servers do that resolve "localhost"
			return fmt.Errorf("port %d accepts on ::1, but at no address that the item lists: let the service listen on every address", s.port)
		}
		return err
	}
}

// portAddrs lists the service's port at each address that this machine gives out, ready to dial.
func (s service) portAddrs(ctx context.Context, node *djinn.Node) (addrs []string) {
	all, _ := network.From(ctx).Interfaces() // with none, the check fails
	used := network.Select(all, node.Interfaces())
	for _, addr := range network.Addrs(used) {
		for _, iface := range used {
			if iface.Has(addr) {
				addrs = append(addrs, netip.AddrPortFrom(iface.Zoned(addr), s.port).String())
			}
		}
	}
	return addrs
}

// noteRefusals names the addresses that the item lists and that accept no connection, though its check passes.
func (s service) noteRefusals(ctx context.Context, node *djinn.Node) {
	if s.port == 0 || s.advertise != "" || s.protocol == "udp" {
		return
	}
	if refusing := health.Refusing(ctx, s.portAddrs(ctx, node)); refusing != nil && ctx.Err() == nil {
		cli.Note("%s passes its check, but is also listed where it accepts no connection: %s\nlet it listen on every address, or narrow the list with --iface or --advertise",
			s.label(), strings.Join(refusing, ", "))
	}
}
