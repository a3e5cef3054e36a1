//go:build lab

package lab

import (
	"fmt"
	"slices"
	"testing"
)

// A Lab is a set of hosts and LANs that lasts as long as its test.
type Lab struct {
	t      testing.TB
	fabric *namespace // holds the bridges
	hosts  []*Host
	lans   map[string]*LAN
	cables int
}

// A LAN is one broadcast domain.
type LAN struct {
	number int
	leased int // how many addresses it has handed out
}

const defaultLAN = "lan"

// New returns a lab with no hosts.
func New(t testing.TB) *Lab {
	t.Helper()
	l := &Lab{t: t, lans: map[string]*LAN{}, fabric: newNamespace(t, "fabric")}
	// The bridges have no addresses, and so send nothing of their own.
	l.fabric.sysctl("net/ipv6/conf/default/disable_ipv6", "1")
	l.LAN(defaultLAN)
	return l
}

// LAN returns the LAN of that name, which it makes on first use. The first is
// "lan", at 10.77.1.0/24; the next is at 10.77.2.0/24, and so on.
func (l *Lab) LAN(name string) *LAN {
	l.t.Helper()
	if l.lans[name] == nil {
		lan := &LAN{number: len(l.lans) + 1}
		l.fabric.ip("link add %s up type bridge mcast_snooping 0", lan.bridge())
		l.lans[name] = lan
	}
	return l.lans[name]
}

func (lan *LAN) bridge() string { return fmt.Sprintf("br%d", lan.number) }

func (lan *LAN) nextAddr() string {
	lan.leased++
	return fmt.Sprintf("10.77.%d.%d/24", lan.number, lan.leased)
}

// Partition silently stops all traffic between the hosts of one side and every
// other host that exists now, until Heal.
func (l *Lab) Partition(side ...*Host) {
	l.t.Helper()
	for _, inside := range side {
		for _, outside := range l.hosts {
			if !slices.Contains(side, outside) {
				l.Block(inside, outside)
				l.Block(outside, inside)
			}
		}
	}
}

// Block silently drops the packets that one host sends straight to another, until Heal.
func (l *Lab) Block(from, to *Host) {
	l.t.Helper()
	for _, iface := range from.ifaces {
		to.Drop("ether saddr " + iface.mac)
	}
}

// Heal undoes every Partition, Block and Drop.
func (l *Lab) Heal() {
	l.t.Helper()
	for _, h := range l.hosts {
		if h.filtered {
			h.ns.configure("delete table inet lab", "nft", "-f", "-")
			h.filtered = false
		}
	}
}

// Drop makes h discard the packets from other hosts that match an nftables
// expression, such as "udp dport 5353", until Heal.
func (h *Host) Drop(match string) {
	h.lab.t.Helper()
	h.filtered = true
	h.ns.configure(`add table inet lab
add chain inet lab arrivals { type filter hook input priority 0; }
add rule inet lab arrivals iifname != "lo" `+match+" drop", "nft", "-f", "-")
}

// DropMulticast makes h deaf to multicast UDP, its own too, except on the loopback.
func (h *Host) DropMulticast() {
	h.lab.t.Helper()
	h.Drop("meta l4proto udp ip daddr 224.0.0.0/4")
	h.Drop("meta l4proto udp ip6 daddr ff00::/8")
}
