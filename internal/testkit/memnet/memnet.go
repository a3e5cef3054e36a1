// Package memnet is a network in memory, for tests under testing/synctest.
// Code that is given a [Host.Context] finds that host's sockets, interfaces,
// name and clock there. Make the Network inside the bubble. It starts no
// goroutines and needs no closing.
//
// Traffic takes no time unless a LAN's [Faults] say so. A connection holds back
// what it cannot deliver, and delivers it when the path returns. A dial to an
// address out of reach is swallowed: it waits for a path, or for its context.
package memnet

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
)

// A Network is a set of hosts and LANs. All of it is safe for concurrent use.
type Network struct {
	mu      sync.Mutex // guards everything in this package
	random  *rand.Rand
	hosts   []*Host
	lans    []*LAN
	blocked map[[2]*Host]bool // from, to
	routed  map[[2]*LAN]bool
	conns   map[*conn]bool
	taps    []*Tap
	changed wake.Broadcast // when any path may have changed
	latency time.Duration
}

// New returns an empty network whose random faults follow seed 1.
func New() *Network {
	n := &Network{
		blocked: make(map[[2]*Host]bool),
		routed:  make(map[[2]*LAN]bool),
		conns:   make(map[*conn]bool),
	}
	n.Seed(1)
	n.LAN(defaultLAN)
	return n
}

// Seed restarts the random choices behind Faults.
func (n *Network) Seed(seed uint64) {
	n.change(func() { n.random = rand.New(rand.NewPCG(seed, 0)) })
}

const defaultLAN = "lan"

// A LAN is one broadcast domain.
type LAN struct {
	net    *Network
	name   string
	number int
	ports  []*Interface
	leased int // how many addresses it has handed out
	faults Faults
}

// Faults are what a LAN does to datagrams, for each receiver separately.
// They spare connections, and a sender's own host.
type Faults struct {
	Loss, Duplication float64       // chances from 0 to 1; each fragment can be lost
	Delay             time.Duration // the least time in transit
	Jitter            time.Duration // up to this much more, which reorders
	NoMulticast       bool
}

// LAN returns the LAN of that name, which it makes on first use. The first is
// "lan", at 10.1.0.0/16; the next is at 10.2.0.0/16, and so on.
func (n *Network) LAN(name string) *LAN {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, lan := range n.lans {
		if lan.name == name {
			return lan
		}
	}
	lan := &LAN{net: n, name: name, number: len(n.lans) + 1}
	n.lans = append(n.lans, lan)
	return lan
}

// SetFaults replaces the faults of the default LAN.
func (n *Network) SetFaults(faults Faults) { n.LAN(defaultLAN).SetFaults(faults) }

// SetFaults replaces the LAN's faults.
func (l *LAN) SetFaults(faults Faults) {
	l.net.change(func() { l.faults = faults })
}

func (l *LAN) nextAddr() netip.Prefix {
	l.leased++
	return netip.MustParsePrefix(fmt.Sprintf("10.%d.%d.%d/16", l.number, l.leased>>8, l.leased&255))
}

// Route lets unicast, but no multicast, pass between two LANs.
func (n *Network) Route(a, b *LAN) {
	n.change(func() { n.routed[[2]*LAN{a, b}], n.routed[[2]*LAN{b, a}] = true, true })
}

// Partition silently stops all traffic between the hosts of one side and every
// other host that exists now, until Heal.
func (n *Network) Partition(side ...*Host) {
	n.change(func() {
		for _, a := range side {
			for _, b := range n.hosts {
				if !slices.Contains(side, b) {
					n.blocked[[2]*Host{a, b}], n.blocked[[2]*Host{b, a}] = true, true
				}
			}
		}
	})
}

// Block silently stops traffic in one direction, until Heal. Open connections
// still carry bytes the other way; new ones cannot be made in either.
func (n *Network) Block(from, to *Host) {
	n.change(func() { n.blocked[[2]*Host{from, to}] = from != to })
}

// Heal undoes every Partition and Block.
func (n *Network) Heal() { n.change(func() { clear(n.blocked) }) }

// Cut resets the open connections between a and b, at both ends. Bytes that
// were held back are lost. New connections can be made at once.
func (n *Network) Cut(a, b *Host) {
	n.cut(func(c *conn) bool { return c.boot.host == a && c.peer.boot.host == b })
}

func (n *Network) cut(chosen func(*conn) bool) {
	n.change(func() {
		for c := range n.conns {
			if chosen(c) {
				c.reset()
				c.peer.reset()
			}
		}
	})
}

// change applies edit, and lets everything that waits for a path look again.
func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	for c := range n.conns {
		c.pathOpen = n.carries(c.boot.host, c.local.Addr(), c.peer.boot.host, c.remote.Addr())
	}
	for c := range n.conns {
		c.deliver()
	}
	n.changed.Notify()
}
