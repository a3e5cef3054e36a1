package network

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func interfaceWith(name string, prefixes ...string) Interface {
	i := Interface{Name: name}
	if name == "lo" {
		i.Flags = net.FlagLoopback
	}
	for _, text := range prefixes {
		i.Addrs = append(i.Addrs, netip.MustParsePrefix(text))
	}
	return i
}

func TestAnAddressIsValidOnlyWhereItWorks(t *testing.T) {
	lo, eth0 := interfaceWith("lo", "127.0.0.1/8"), interfaceWith("eth0", "10.0.0.1/24", "fe80::1/64")
	eth1, cable := interfaceWith("eth1", "fd01::1/64"), interfaceWith("usb0", "169.254.0.1/16", "fe80::2/64")
	docker := interfaceWith("docker0", "172.17.0.1/16", "fd0d::1/64")
	local := []Interface{lo, eth0, eth1, cable, docker}
	const self = "10.0.0.1 fd01::1 169.254.0.1 172.17.0.1 fd0d::1"
	for _, c := range []struct {
		what        string
		link        Interface
		addrs, want string
	}{
		{"this host on its LAN", eth0, self, "10.0.0.1"},
		{"this host on a LAN with IPv6 alone", eth1, self, "fd01::1"},
		{"this host on a bare cable", cable, self, "169.254.0.1"},
		{"this host to its containers", docker, self, "172.17.0.1 fd0d::1"},
		{"this host to itself", lo, self, "10.0.0.1 fd01::1"},
		{"this host beyond a router", Interface{}, self, "10.0.0.1 fd01::1"},
		{"another Docker host to our containers", docker, "10.0.0.5 172.17.0.1", "10.0.0.5"},
		{"a distant Docker host", eth0, "10.9.0.5 172.18.0.1 192.168.122.1", "10.9.0.5"},
		{"a distant router in Docker's range", eth0, "172.20.0.1 2001:db8::5", "172.20.0.1 2001:db8::5"},
		{"a neighbour with a public address", eth0, "10.0.0.5 203.0.113.5 2001:db8::5 fd77::5", "10.0.0.5 2001:db8::5"},
		{"our container on the LAN", eth0, "172.17.0.2", ""},
		{"our container to this host", lo, "172.17.0.2", "172.17.0.2"},
		{"our link-local address on another link", eth0, "fe80::2", ""},
		{"a link-local neighbour", eth0, "fe80::5", "fe80::5"},
		{"a link-local address beyond a router", Interface{}, "169.254.0.5", ""},
		{"the loopback on the LAN", eth0, "127.0.0.1", ""},
		{"the loopback on itself", lo, "127.0.0.1", "127.0.0.1"},
	} {
		var addrs []netip.Addr
		for text := range strings.FieldsSeq(c.addrs) {
			addrs = append(addrs, netip.MustParseAddr(text))
		}
		if got := fmt.Sprint(ValidOn(c.link, addrs, local)); got != "["+c.want+"]" {
			t.Errorf("%s: got %s, want %s", c.what, got, c.want)
		}
	}
}

func TestTheFirstRankedAddressWorks(t *testing.T) {
	for _, c := range []struct {
		what  string
		local []Interface
		addrs string
	}{
		{"a guest with a NAT link too", []Interface{interfaceWith("vboxnet0", "192.168.56.1/24")}, "10.0.2.15:1 192.168.56.101:1"},
		{"from inside a container", []Interface{interfaceWith("eth0", "172.17.0.2/16")}, "172.17.0.1:1 10.0.0.5:1"},
		{"with no IPv4", []Interface{interfaceWith("eth0", "fd01::1/64")}, "10.9.0.5:1 [fd09::5]:1"},
	} {
		if addrs := strings.Fields(c.addrs); Rank(addrs, c.local)[0] != addrs[1] {
			t.Errorf("%s: got %q", c.what, Rank(addrs, c.local))
		}
	}
}
