//go:build lab

package lab

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// A Host is one machine, with its own network, name and home directory.
type Host struct {
	lab      *Lab
	name     string
	dir      string
	ns       *namespace
	ifaces   []*Interface
	filtered bool
}

// Host returns the host of that name, which it makes on first use with "lo" and
// with "lan0", "lan1"... on lans, or on the default LAN if none is given.
// Multicast is routed to lan0, for programs that name no interface.
func (l *Lab) Host(name string, lans ...*LAN) *Host {
	l.t.Helper()
	for _, h := range l.hosts {
		if h.name == name {
			return h
		}
	}
	if len(lans) == 0 {
		lans = []*LAN{l.LAN(defaultLAN)}
	}
	dir, err := os.MkdirTemp("", "lab") // TempDir's paths can be too long for a Unix socket.
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(func() { os.RemoveAll(dir) })
	h := &Host{lab: l, name: name, dir: dir, ns: newNamespace(l.t, name)}
	l.hosts = append(l.hosts, h)
	h.Sysctl("net/ipv6/conf/default/accept_dad", "0") // Addresses work at once.
	for i, lan := range lans {
		h.Attach(fmt.Sprintf("lan%d", i), lan)
	}
	h.ns.ip("link set lo up\nroute add 224.0.0.0/4 dev lan0")
	return h
}

// Name returns the host's name.
func (h *Host) Name() string { return h.name }

// Dir returns the home directory of the host's programs, under which Djinn keeps its state.
func (h *Host) Dir() string { return h.dir }

// Addr returns the address of the host's first interface.
func (h *Host) Addr() netip.Addr { return h.ifaces[0].Addr() }

// Unplug pulls every cable. The host sees the carrier go; its peers see silence.
func (h *Host) Unplug() {
	h.lab.t.Helper()
	for _, iface := range h.ifaces {
		iface.Unplug()
	}
}

// Plug undoes Unplug.
func (h *Host) Plug() {
	h.lab.t.Helper()
	for _, iface := range h.ifaces {
		iface.Plug()
	}
}

// IP runs one ip(8) command on the host, such as "route add default dev tun0".
func (h *Host) IP(command string) {
	h.lab.t.Helper()
	h.ns.ip("%s", command)
}

// Sysctl changes a network setting of the host, such as "net/ipv4/ip_forward".
func (h *Host) Sysctl(name, value string) {
	h.lab.t.Helper()
	h.ns.sysctl(name, value)
}

// Command returns a command that runs on the host, for proc.Start or proc.Run.
// Djinn uses all the host's interfaces, and Avahi's clients the host's daemon.
func (h *Host) Command(name string, args ...string) *exec.Cmd {
	cmd := proc.Command("nsenter", append([]string{"--net=" + pathOf(h.ns.net), "--uts=" + pathOf(h.ns.uts), "--", name}, args...)...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "DJINN_") || strings.HasPrefix(v, "XDG_") })
	cmd.Env = append(cmd.Env, "HOME="+h.dir, "DBUS_SYSTEM_BUS_ADDRESS=unix:path="+h.busPath())
	return cmd
}

func (h *Host) busPath() string { return filepath.Join(h.dir, "dbus") }

// Start starts a program on the host.
func (h *Host) Start(name string, args ...string) *proc.Process {
	h.lab.t.Helper()
	return proc.Start(h.lab.t, h.Command(name, args...))
}

// Run runs a program on the host, and returns its standard output. The status must be 0.
func (h *Host) Run(name string, args ...string) string {
	h.lab.t.Helper()
	return proc.Run(h.lab.t, h.Command(name, args...))
}

// Do calls do on a thread that is on the host, and returns its error. The sockets
// that do opens stay the host's. Goroutines that it starts are NOT on the host, but
// on the machine's own network, and so are name look-ups and net/http's dials.
// Use Context for those.
func (h *Host) Do(do func() error) error { return h.ns.enter(do) }
