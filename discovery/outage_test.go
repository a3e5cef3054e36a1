package discovery_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

func at(addr netip.Addr) string { return netip.AddrPortFrom(addr, discovery.DefaultPort).String() }

func TestDroppedMulticast(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		r := serve(t, n.Host("nas"), plain{})
		settled := find(t, n.Host("desk"), discovery.Config{})
		settled.sees(atOnce, r)
		n.SetFaults(memnet.Faults{NoMulticast: true})
		deaf := find(t, n.Host("laptop"), discovery.Config{})
		deaf.fails("asked by multicast on eth0 (IPv4), lo (IPv4)", "--locator")
		find(t, n.Host("laptop"), discovery.Config{Locators: []string{"nas"}}).sees(atOnce, r)
		time.Sleep(time.Hour)
		settled.told("discovered")
		n.Host("desk").CutConnections()
		time.Sleep(atOnce)
		settled.sees(atOnce, r)
		n.SetFaults(memnet.Faults{})
		deaf.sees(62*time.Second, r)
	})
}

func TestLossyLAN(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		n.SetFaults(memnet.Faults{Loss: 0.2, Duplication: 0.2, Jitter: 200 * time.Millisecond})
		r := serve(t, n.Host("nas"), plain{})
		time.Sleep(time.Minute)
		var finders []*seeker
		for i := range 10 {
			finders = append(finders, find(t, n.Host(fmt.Sprint("host", i)), discovery.Config{}))
		}
		time.Sleep(20 * time.Second)
		for _, f := range finders {
			f.sees(atOnce, r)
		}
		time.Sleep(10 * time.Minute)
		for _, f := range finders {
			f.told("discovered")
		}
	})
}

func TestOutages(t *testing.T) {
	type hosts struct {
		*memnet.Network
		nas, laptop *memnet.Host
	}
	for _, c := range []struct {
		name        string
		begin, end  func(hosts)
		lasts, back time.Duration
	}{
		{"registrar's cable", func(h hosts) { h.nas.Unplug() }, func(h hosts) { h.nas.Plug() }, time.Hour, 1100 * time.Millisecond},
		{"registrar's cable, briefly", func(h hosts) { h.nas.Unplug() }, func(h hosts) { h.nas.Plug() }, time.Minute, 1600 * time.Millisecond},
		{"finder's cable", func(h hosts) { h.laptop.Unplug() }, func(h hosts) { h.laptop.Plug() }, time.Hour, 1100 * time.Millisecond},
		{"short partition", func(h hosts) { h.Partition(h.nas) }, func(h hosts) { h.Heal() }, 5 * time.Minute, 5 * time.Second},
		{"long partition", func(h hosts) { h.Partition(h.nas) }, func(h hosts) { h.Heal() }, time.Hour, 62 * time.Second},
		{"one way", func(h hosts) { h.Block(h.laptop, h.nas) }, func(h hosts) { h.Heal() }, time.Minute, 5 * time.Second},
		{"sleep", func(h hosts) { h.Partition(h.laptop) }, func(h hosts) { h.Heal(); h.laptop.StepClock(time.Hour) }, time.Hour, 500 * time.Millisecond},
	} {
		t.Run(c.name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, n *memnet.Network) {
				h := hosts{n, n.Host("nas"), n.Host("laptop")}
				r, f := serve(t, h.nas, plain{}), find(t, h.laptop, discovery.Config{})
				time.Sleep(time.Minute)
				c.begin(h)
				f.sees(6*time.Second + atOnce)
				time.Sleep(c.lasts)
				c.end(h)
				f.sees(c.back, r)
				time.Sleep(time.Minute)
				f.told("discovered discarded discovered")
			})
		})
	}
}

func TestClockStepsDropNothing(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		serve(t, n.Host("nas"), plain{})
		f := find(t, n.Host("laptop"), discovery.Config{})
		for _, step := range []time.Duration{50 * 365 * 24 * time.Hour, -time.Hour} {
			for _, name := range []string{"nas", "laptop"} {
				time.Sleep(time.Minute)
				n.Host(name).StepClock(step)
			}
		}
		time.Sleep(time.Minute)
		f.told("discovered")
	})
}

func TestLinksThatComeAndChange(t *testing.T) {
	for name, patterns := range map[string][]string{"all": nil, "named": {"lo", "eth*"}} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, n *memnet.Network) {
				nas, laptop := n.Host("nas"), n.Host("laptop")
				nas.Interface("eth0").Remove()
				r := serve(t, nas, plain{Interfaces: patterns})
				local, f := find(t, nas, discovery.Config{}), find(t, laptop, discovery.Config{Interfaces: patterns})
				local.reaches(atOnce, "127.0.0.1:7160")
				time.Sleep(time.Minute)

				eth0 := nas.Attach("eth0", n.LAN("lan"))
				f.reaches(2*time.Second, at(nas.Addr()))
				time.Sleep(time.Minute)
				eth0.SetAddrs("10.1.7.7/16")
				f.reaches(4*time.Second, "10.1.7.7:7160")
				time.Sleep(time.Minute)
				laptop.Interface("eth0").SetAddrs("10.1.8.8/16")
				time.Sleep(2 * time.Second)
				check(t, f.sees(atOnce, r)[0].Conn.Ping(t.Context()))

				home := serve(t, n.Host("home", n.LAN("home")), plain{})
				time.Sleep(time.Minute)
				laptop.Interface("eth0").MoveTo(n.LAN("home"))
				f.sees(2*time.Second, home)
				local.told("discovered")
			})
		})
	}
}

func TestAFinderOnTheRegistrarsHostOutlastsItsAddress(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		nas := n.Host("nas")
		serve(t, nas, plain{})
		time.Sleep(time.Minute)
		var finders []*seeker
		for range 20 {
			finders = append(finders, find(t, nas, discovery.Config{}))
		}
		time.Sleep(time.Minute)
		nas.Interface("eth0").SetAddrs("10.1.7.7/16")
		time.Sleep(time.Minute)
		for _, f := range finders {
			f.told("discovered")
		}
	})
}

func TestRegistrarsOnOneHostMayShareAPortNumber(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		nas := n.Host("nas")
		inner, outer := serve(t, nas, plain{Interfaces: []string{"lo"}}), serve(t, nas, plain{Interfaces: []string{"eth0"}})
		find(t, nas, discovery.Config{}).sees(100*time.Millisecond, inner, outer)
	})
}

func TestTheLANBeatsBridgesAndTunnels(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		nas, laptop := n.Host("nas"), n.Host("laptop")
		for _, host := range []*memnet.Host{nas, laptop} {
			host.Attach("docker0", nil, "172.17.0.1/16")
			host.Attach("tun0", n.LAN("vpn"))
		}
		tunnelled := n.Tap(func(p memnet.Packet) bool { return p.Interface == "tun0" })
		serve(t, nas, plain{})
		find(t, laptop, discovery.Config{}).reaches(atOnce, at(nas.Addr()))
		time.Sleep(time.Minute)
		if len(tunnelled.Packets()) > 0 {
			t.Error("a tunnel was used without being named")
		}
		named := serve(t, nas, plain{Interfaces: []string{"tun*"}, Port: 7200})
		find(t, laptop, discovery.Config{Interfaces: []string{"tun0"}}).sees(atOnce, named)
	})
}

func TestLoopbackAloneSendsNothingAway(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		laptop, lo := n.Host("laptop"), []string{"lo"}
		serve(t, n.Host("nas"), plain{})
		away := n.Tap(func(p memnet.Packet) bool {
			return p.From == laptop && p.Interface != "lo" && !p.Target.Addr().IsLoopback()
		})
		own := serve(t, laptop, plain{Interfaces: lo})
		serve(t, laptop, plain{Interfaces: lo, Port: 7200, Advertise: "nas"})
		f := find(t, laptop, discovery.Config{Interfaces: lo, Locators: []string{"nas"}, Multicast: true})
		time.Sleep(time.Minute)
		f.sees(atOnce, own)
		if sent := away.Packets(); len(sent) > 0 {
			t.Errorf("sent to %s", sent[0].Target)
		}
	})
}

func TestFourAddressesSwallowPackets(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		// The laptop looks for the first four on a LAN where nobody answers.
		nas, laptop := n.Host("nas"), n.Host("laptop")
		nas.Interface("eth0").SetAddrs("10.0.0.1/24", "10.0.0.2/24", "10.0.0.3/24", "10.0.0.4/24", "10.1.0.1/16")
		laptop.Attach("eth1", n.LAN("empty"), "10.0.0.9/24")
		serve(t, nas, plain{})
		f := find(t, laptop, discovery.Config{})
		time.Sleep(900 * time.Millisecond)
		f.sees(atOnce)
		f.reaches(200*time.Millisecond, "10.1.0.1:7160")
	})
}

func TestIPv6Alone(t *testing.T) {
	for own, want := range map[string]string{"fe80::%d/64": "[fe80::1%eth0]:7160", "fd00::%d/64": "[fd00::1]:7160"} {
		inMemory(t, func(t *testing.T, n *memnet.Network) {
			nas, laptop := n.Host("nas"), n.Host("laptop")
			nas.Interface("eth0").SetAddrs(fmt.Sprintf(own, 1))
			laptop.Interface("eth0").SetAddrs(fmt.Sprintf(own, 2))
			serve(t, nas, plain{})
			time.Sleep(time.Minute)
			find(t, laptop, discovery.Config{}).reaches(atOnce, want)
		})
	}
}

// A crampedHost can join no IPv6 group, and no group on its "veth" interfaces.
type crampedHost struct{ network.Stack }

func (c crampedHost) Context(ctx context.Context) context.Context { return network.With(ctx, c) }

func (c crampedHost) ListenGroup(ctx context.Context, iface network.Interface, group netip.AddrPort) (network.PacketConn, error) {
	if group.Addr().Is6() || strings.HasPrefix(iface.Name, "veth") {
		return nil, syscall.ENOBUFS
	}
	return c.Stack.ListenGroup(ctx, iface, group)
}

func TestThirtyInterfacesAndFailedJoins(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		var hosts []place
		for i, name := range []string{"nas", "laptop"} {
			host := n.Host(name, n.LAN(name))
			for j := range 28 {
				host.Attach(fmt.Sprint("veth", j), nil, fmt.Sprintf("172.17.%d.1/24", j), "fe80::1/64")
			}
			host.Attach("wlan0", n.LAN("air"), fmt.Sprintf("192.168.1.%d/24", i+1), fmt.Sprintf("fe80::a%d/64", i))
			hosts = append(hosts, crampedHost{network.From(host.Context(t.Context()))})
		}
		f := find(t, hosts[1], discovery.Config{})
		f.fails("wlan0 (IPv4)", "multicast fails on", "wlan0 (IPv6)")
		serve(t, hosts[0], plain{})
		f.reaches(atOnce, "192.168.1.1:7160")
		find(t, hosts[1], discovery.Config{Interfaces: []string{"wlan9"}}).fails(`matches ["wlan9"]`)
	})
}
