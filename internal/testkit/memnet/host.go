package memnet

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/djinn/djinn/internal/base/network"
)

// A Host is one machine.
type Host struct {
	net       *Network
	name      string
	ifaces    []*Interface // the loopback comes first
	lastIndex int
	boot      *boot
	crashed   bool
	paused    bool
	held      []func() // datagram deliveries that wait for Resume
	clockStep time.Duration
}

// Host returns the host of that name, which it makes on first use with "lo" and
// with "eth0", "eth1"... on lans, or on the default LAN if none is given.
// Its name can be dialled, and means its Addr.
func (n *Network) Host(name string, lans ...*LAN) *Host {
	if len(lans) == 0 {
		lans = []*LAN{n.LAN(defaultLAN)}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if h := n.hostNamed(name); h != nil {
		return h
	}
	h := &Host{net: n, name: name}
	h.boot = newBoot(h)
	n.hosts = append(n.hosts, h)
	lo := h.attach("lo", nil, []string{"127.0.0.1/8", "::1/128"})
	lo.Flags, lo.MTU = net.FlagUp|net.FlagRunning|net.FlagLoopback, 65536
	for i, lan := range lans {
		h.attach("eth"+strconv.Itoa(i), lan, nil)
	}
	return h
}

func (n *Network) hostNamed(name string) *Host {
	for _, h := range n.hosts {
		if h.name == name {
			return h
		}
	}
	return nil
}

// Name returns the host's name.
func (h *Host) Name() string { return h.name }

// Context returns a context under which code runs on h, until the next Crash or Kill.
func (h *Host) Context(ctx context.Context) context.Context {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	return network.With(ctx, h.boot)
}

// Addr returns the host's first address outside the loopback, or else 127.0.0.1.
func (h *Host) Addr() netip.Addr {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	return h.addr()
}

func (h *Host) addr() netip.Addr {
	for _, iface := range h.ifaces[1:] {
		if len(iface.Addrs) > 0 {
			return iface.Addrs[0].Addr()
		}
	}
	return loopback4
}

// Unplug pulls every cable. The host sees the carrier go; its peers see silence.
func (h *Host) Unplug() { h.setCarrier(false) }

// Plug undoes Unplug.
func (h *Host) Plug() { h.setCarrier(true) }

func (h *Host) setCarrier(on bool) {
	h.reconfigure(func() {
		for _, iface := range h.ifaces[1:] {
			iface.setCarrier(on)
		}
	})
}

// Crash cuts the power: peers see silence, and a reset if they write after
// Restart. The host's sockets fail, and its contexts can open no more, for good.
// The code that used them still has to be closed, and can tell nobody.
func (h *Host) Crash() {
	h.net.change(func() {
		h.crashed, h.paused, h.held = true, false, nil
		h.boot.end(false)
	})
}

// Restart turns a crashed host on. Ask for a new Context.
func (h *Host) Restart() {
	h.net.change(func() {
		if h.crashed {
			h.crashed, h.boot = false, newBoot(h)
		}
	})
}

// Kill is like SIGKILL to all the host's programs. It differs from Crash in that
// peers get a reset, dials are refused, and a new Context works at once.
func (h *Host) Kill() {
	h.net.change(func() {
		if !h.crashed {
			h.boot.end(true)
			h.boot = newBoot(h)
		}
	})
}

// Pause holds back everything that h sends or is sent, on the loopback too,
// until Resume. Its timers run on.
func (h *Host) Pause() { h.net.change(func() { h.paused = true }) }

// Resume delivers what Pause held back.
func (h *Host) Resume() {
	h.net.change(func() {
		held := h.held
		h.paused, h.held = false, nil
		for _, deliver := range held {
			deliver()
		}
	})
}

// CutConnections resets every open connection of h, at both ends.
func (h *Host) CutConnections() {
	h.net.cut(func(c *conn) bool { return c.boot.host == h })
}

// StepClock sets the host's wall clock forward, or back. Monotonic time is unmoved.
func (h *Host) StepClock(by time.Duration) {
	h.net.change(func() { h.clockStep += by })
}

// Sockets counts the host's open connections, listeners and datagram sockets.
func (h *Host) Sockets() int {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	count := len(h.boot.listeners) + len(h.boot.sockets)
	for c := range h.net.conns {
		if c.boot == h.boot && !c.closed {
			count++
		}
	}
	return count
}

// reconfigure applies an edit to the host's interfaces.
func (h *Host) reconfigure(edit func()) {
	h.net.change(func() {
		edit()
		h.boot.reconfigured.Notify()
	})
}
