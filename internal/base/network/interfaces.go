package network

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
)

var (
	tunnelNames    = []string{"tun", "tap", "utun", "wg", "tailscale", "zt", "ppp", "ipsec", "nordlynx"}
	containerNames = []string{"docker", "virbr", "veth", "cni", "podman", "lxcbr", "lxdbr", "incusbr", "flannel", "cali", "vboxnet", "vmnet"}
)

// Select returns the interfaces that Explain accepts, in their order.
func Select(all []Interface, patterns []string) []Interface {
	return slices.DeleteFunc(slices.Clone(all), func(iface Interface) bool {
		used, _ := Explain(iface, patterns)
		return !used
	})
}

// Explain says whether iface is used, and why. It must be up and have an
// address. With no patterns, it must also be the loopback, or be able to
// multicast and be no tunnel. With patterns (as in path.Match) its name must
// match one; "lo" matches the loopback under any name.
func Explain(iface Interface, patterns []string) (used bool, reason string) {
	match := slices.IndexFunc(patterns, iface.matches)
	switch {
	case len(patterns) > 0 && match < 0:
		return false, "does not match " + strings.Join(patterns, ", ")
	case iface.Flags&net.FlagUp == 0:
		return false, "is down"
	case iface.Flags&net.FlagRunning == 0:
		return false, "has no carrier"
	case len(iface.Addrs) == 0:
		return false, "has no address"
	case match >= 0:
		return true, "matches " + patterns[match]
	case iface.IsLoopback():
		return true, "is the loopback"
	case iface.isTunnel():
		return false, "is a tunnel, which is used only when named"
	case iface.Flags&net.FlagMulticast == 0:
		return false, "cannot multicast, so it is used only when named"
	default:
		return true, "is up and can multicast"
	}
}

// CheckPatterns reports the first pattern that is empty or malformed.
func CheckPatterns(patterns []string) error {
	for _, pattern := range patterns {
		if pattern == "" {
			return fault.Invalidf("an interface pattern is empty")
		}
		if _, err := path.Match(pattern, ""); err != nil {
			return fault.Invalidf("interface pattern %q is malformed: use a name, or a glob such as eth*", pattern)
		}
	}
	return nil
}

// MulticastSource returns the address from which i sends to group, with its
// zone if it needs one. It fails if i cannot carry the group's address family,
// as ListenGroup and ListenLink then do.
func (i Interface) MulticastSource(group netip.Addr) (netip.Addr, error) {
	if group.Is6() && i.IsLoopback() {
		return netip.Addr{}, fmt.Errorf("%s cannot carry IPv6 multicast", i.Name)
	}
	var source netip.Addr
	for _, prefix := range i.Addrs {
		addr := prefix.Addr()
		if addr.Is4() == group.Is4() && (!source.IsValid() || needsZone(addr) || addr.IsLoopback() && !source.IsLoopback()) {
			source = addr
		}
	}
	if !source.IsValid() {
		return source, fmt.Errorf("%s has no address from which to reach %s", i.Name, group)
	}
	return i.Zoned(source), nil
}

func (i Interface) matches(pattern string) bool {
	matched, _ := path.Match(pattern, i.Name)
	return matched || pattern == "lo" && i.IsLoopback()
}

// OnlyLoopback reports whether none of ifaces leads to another machine.
func OnlyLoopback(ifaces []Interface) bool {
	return !slices.ContainsFunc(ifaces, func(i Interface) bool { return !i.IsLoopback() })
}

// Has reports whether addr, in any zone, is one of i's own.
func (i Interface) Has(addr netip.Addr) bool {
	return slices.ContainsFunc(i.Addrs, func(p netip.Prefix) bool { return p.Addr() == addr.WithZone("") })
}

// IsLoopback reports whether i leads only to this host.
func (i Interface) IsLoopback() bool { return i.Flags&net.FlagLoopback != 0 }

func (i Interface) isTunnel() bool {
	return i.Flags&net.FlagPointToPoint != 0 || i.nameStartsWith(tunnelNames)
}

// isContainerBridge reports whether i leads only to this host's containers or
// virtual machines. Docker's "br-" names end in hex; OpenWrt's br-lan is a LAN.
func (i Interface) isContainerBridge() bool {
	if id, ok := strings.CutPrefix(i.Name, "br-"); ok {
		return strings.Trim(id, "0123456789abcdef") == ""
	}
	return i.nameStartsWith(containerNames)
}

func (i Interface) nameStartsWith(prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(i.Name, prefix) })
}

// OnLink reports whether addr is in one of i's subnets.
func (i Interface) OnLink(addr netip.Addr) bool {
	return slices.ContainsFunc(i.Addrs, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
}

// Zoned ties a link-local IPv6 address to i, and leaves any other as it is.
func (i Interface) Zoned(addr netip.Addr) netip.Addr {
	if needsZone(addr) {
		return addr.WithZone(i.Name)
	}
	return addr
}

func (i Interface) equal(o Interface) bool {
	return i.Index == o.Index && i.Name == o.Name && i.MTU == o.MTU && i.Flags == o.Flags && slices.Equal(i.Addrs, o.Addrs)
}

func needsZone(addr netip.Addr) bool { return addr.Is6() && addr.IsLinkLocalUnicast() }
