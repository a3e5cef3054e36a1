package network_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/base/network"
)

const working = net.FlagUp | net.FlagRunning

func iface(name string, flags net.Flags, addrs ...string) network.Interface {
	i := network.Interface{Name: name, Flags: flags}
	for _, addr := range addrs {
		i.Addrs = append(i.Addrs, netip.MustParsePrefix(addr))
	}
	return i
}

func ethernet(name string, addrs ...string) network.Interface {
	return iface(name, working|net.FlagMulticast, addrs...)
}

var (
	loopback = iface("lo0", working|net.FlagLoopback, "::1/128", "127.0.0.1/8")
	docker   = ethernet("docker0", "172.17.0.1/16")
	lan      = ethernet("br-lan", "fe80::1/64", "fd00::1/64", "192.168.1.5/24")
	laptop   = []network.Interface{
		loopback, docker, ethernet("br-3fa9c1", "172.18.0.1/16"), ethernet("veth1", "fe80::2/64"),
		ethernet("wg0", "10.8.0.2/24"), iface("corp", working|net.FlagMulticast|net.FlagPointToPoint, "10.9.0.2/32"),
		lan, ethernet("usb0", "fe80::3/64"), ethernet("eth1"), iface("can0", working, "10.3.0.1/24"),
		iface("eth2", net.FlagUp|net.FlagMulticast, "10.4.0.1/24"), iface("eth3", net.FlagMulticast, "10.5.0.1/24"),
	}
)

func TestSelect(t *testing.T) {
	for patterns, want := range map[string]string{
		"":            "lo0 docker0 br-3fa9c1 veth1 br-lan usb0",
		"lo":          "lo0",
		"wg* can0":    "wg0 can0",
		"eth* absent": "",
	} {
		var names []string
		for _, i := range network.Select(laptop, strings.Fields(patterns)) {
			names = append(names, i.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q selects %q, want %q", patterns, got, want)
		}
	}
}

func TestAddrs(t *testing.T) {
	for want, ifaces := range map[string][]network.Interface{
		"[192.168.1.5 fd00::1 10.8.0.2 10.9.0.2 fe80::3 172.17.0.1 172.18.0.1]": laptop[:8],
		"[172.17.0.1 127.0.0.1]": {loopback, docker},
		"[127.0.0.1]":            {loopback},
		"[]":                     nil,
	} {
		if got := fmt.Sprint(network.Addrs(ifaces)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRank(t *testing.T) {
	got := network.Rank(strings.Fields("172.17.0.1:1 nas:1 [fe80::9]:1 10.0.0.9:1 192.168.1.9:1 nas:1 [fd00::9]:1"), laptop)
	want := "192.168.1.9:1 [fd00::9]:1 nas:1 [fe80::9%br-lan]:1 [fe80::9%usb0]:1 10.0.0.9:1 172.17.0.1:1"
	if strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMulticastSource(t *testing.T) {
	v4, v6 := netip.MustParseAddr("224.0.0.251"), netip.MustParseAddr("ff02::fb")
	for _, c := range []struct {
		iface network.Interface
		group netip.Addr
		want  string
	}{
		{lan, v4, "192.168.1.5"}, {lan, v6, "fe80::1%br-lan"}, {loopback, v4, "127.0.0.1"}, {loopback, v6, ""}, {docker, v6, ""},
	} {
		if got, err := c.iface.MulticastSource(c.group); (err != nil) != (c.want == "") || err == nil && got.String() != c.want {
			t.Errorf("%s to %s: %s, %v; want %q", c.iface.Name, c.group, got, err, c.want)
		}
	}
}
