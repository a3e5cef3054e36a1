//go:build lab

package lab

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// An Interface is a host's cable to a LAN.
type Interface struct {
	host *Host
	name string
	mac  string
	port string // the cable's other end
	addr netip.Prefix
}

// Attach gives h another interface, with the LAN's next IPv4 address and a
// link-local IPv6 one. Tunnels and container bridges are known by their names.
func (h *Host) Attach(name string, lan *LAN) *Interface {
	l := h.lab
	l.t.Helper()
	l.cables++
	i := &Interface{host: h, name: name, port: fmt.Sprintf("port%d", l.cables), addr: netip.MustParsePrefix(lan.nextAddr()),
		mac: fmt.Sprintf("02:77:00:00:%02x:%02x", l.cables>>8, l.cables&255)}
	// The kernel reports a carrier late if both ends of a cable have one index.
	l.fabric.ip("link add %s index %d up master %s type veth peer name %s address %s netns %s",
		i.port, 1000+l.cables, lan.bridge(), name, i.mac, pathOf(h.ns.net))
	h.ns.ip("addr add %s dev %s\nlink set %s up", i.addr, name, name)
	h.ifaces = append(h.ifaces, i)
	i.awaitCarrier(true)
	return i
}

// Interface returns the interface of that name.
func (h *Host) Interface(name string) *Interface {
	h.lab.t.Helper()
	at := slices.IndexFunc(h.ifaces, func(i *Interface) bool { return i.name == name })
	if at < 0 {
		h.lab.t.Fatalf("host %s has no interface %s", h.name, name)
	}
	return h.ifaces[at]
}

// Addr returns the interface's IPv4 address, or the one that SetAddr gave it.
func (i *Interface) Addr() netip.Addr { return i.addr.Addr() }

// SetAddr replaces that address with one such as "10.77.1.200/24".
// Routes that the old one carried may go with it.
func (i *Interface) SetAddr(prefix string) {
	i.host.lab.t.Helper()
	i.host.ns.ip("addr del %s dev %s\naddr add %s dev %s", i.addr, i.name, prefix, i.name)
	i.addr = netip.MustParsePrefix(prefix)
}

// MoveTo plugs the cable into another LAN, and takes that LAN's next address.
func (i *Interface) MoveTo(lan *LAN) {
	i.host.lab.t.Helper()
	i.host.lab.fabric.ip("link set %s master %s", i.port, lan.bridge())
	i.SetAddr(lan.nextAddr())
}

// Unplug takes away the interface's carrier.
func (i *Interface) Unplug() { i.setPort("down") }

// Plug undoes Unplug.
func (i *Interface) Plug() { i.setPort("up") }

func (i *Interface) setPort(state string) {
	i.host.lab.t.Helper()
	i.host.lab.fabric.ip("link set %s %s", i.port, state)
	i.awaitCarrier(state == "up")
}

// awaitCarrier waits for the kernel, which passes on a change of carrier in the background.
func (i *Interface) awaitCarrier(on bool) {
	t := i.host.lab.t
	t.Helper()
	proc.Eventually(t, "the carrier of "+i.name, func() bool {
		return i.host.ns.running(i.name) == on && i.host.lab.fabric.running(i.port) == on
	})
}

func (n *namespace) running(name string) bool {
	var iface *net.Interface
	if err := n.enter(func() (err error) { iface, err = net.InterfaceByName(name); return err }); err != nil {
		n.t.Fatal(err)
	}
	return iface.Flags&net.FlagRunning != 0
}
