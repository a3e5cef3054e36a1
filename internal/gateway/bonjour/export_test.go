package bonjour_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const lamps = "_lamp._tcp"

func setLevel(t *testing.T, lamp *lookup.Registration, level int) {
	if err := lamp.Edit(t.Context(), lookup.SetAttributes(tuple.Must("Attr", tuple.Fields{"level": level}))); err != nil {
		t.Fatal(err)
	}
}

func TestAnItemBecomesAnInstance(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.Server("hub", exports("lamp", "lamp/dimmer"))
		node := r.Node("desk")
		lamp := r.register(node, "lamp/dimmer", awkwardName, "level:=3", "Location.room=201", "txtvers=1")
		r.register(node, "safe", "not asked for")
		found := r.browse("mac", "_dimmer._sub."+lamps)
		equal(t, "names", instanceNames(found), awkwardName)
		equal(t, "text", found[0].Text, "txtvers=1", "level=3", "Location.room=201", "djinn-id="+lamp.ID().String())
		equal(t, "address", []netip.AddrPort{netip.AddrPortFrom(found[0].Addrs[0], found[0].Port)}, netip.AddrPortFrom(r.Host("desk").Addr(), 80))
		equal(t, "other types", instanceNames(r.browse("mac", "_safe._tcp")))
		lamp.Close()
		equal(t, "after its removal", instanceNames(r.browse("mac", lamps)))
	})
}

func TestATakenNameGivesWay(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.printer("hp", "desk")
		pass(time.Minute)
		r.register(r.Server("hub", exports("ipp")).Node(), "ipp", "desk")
		pass(5 * time.Second)
		equal(t, "names", instanceNames(r.browse("mac", ipp)), "desk", "desk (2)")
	})
}

func TestLoopbackStaysOnItsMachine(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		tap := r.Tap(memnet.Packet.Multicast)
		node := r.Server("hub", exports("lamp")).Node()
		for name, addrs := range map[string][]string{
			"private-a": {"127.0.0.1:80"}, "private-b": {"localhost:80"}, "private-c": {"[::1]:80"}, "private-d": {"0.0.0.0:80"},
			"mixed": {"127.0.0.1:8080", "10.1.7.7:80"},
		} {
			item := lookup.Item{Types: []string{"lamp"}, Name: name}
			for _, addr := range addrs {
				item.Endpoints = append(item.Endpoints, lookup.Endpoint{Protocol: "tcp", Addr: addr})
			}
			must(node.Register(t.Context(), item))
		}
		found := r.browse("mac", lamps)
		equal(t, "from another machine", instanceNames(found), "mixed")
		equal(t, "address", []string{fmt.Sprint(found[0].Addrs, found[0].Port)}, "[10.1.7.7] 80")
		if slices.ContainsFunc(tap.Packets(), func(p memnet.Packet) bool { return bytes.Contains(p.Data, []byte("private")) }) {
			t.Error("a service on the loopback was named on the LAN")
		}
		equal(t, "from its own", instanceNames(r.browse("hub", lamps)), "mixed", "private-a", "private-b", "private-c", "private-d")
	})
}

func TestManyExportsFitTheMTUAndTheLimit(t *testing.T) {
	for items, want := range map[int]int{150: 150, 1010: 1000} {
		t.Run(fmt.Sprint(items), func(t *testing.T) {
			run(t, func(t *testing.T, r rig) {
				r.Host("hub").Interface("eth0").SetMTU(1280)
				tap := r.Tap(func(p memnet.Packet) bool { return p.Fragments > 1 })
				hub := r.Server("hub", exports("lamp"))
				for i := range items {
					r.register(hub.Node(), "lamp", fmt.Sprint("lamp ", i), "note="+strings.Repeat("x", i%200))
				}
				pass(10 * time.Second)
				if found := r.browse("mac", lamps); len(found) != want {
					t.Errorf("found %d, want %d", len(found), want)
				}
				hub.Close()
				if n := len(tap.Packets()); n > 0 {
					t.Errorf("%d datagrams exceed the MTU", n)
				}
			})
		})
	}
}

func TestAnItemThatKeepsChangingIsPaced(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		lamp := r.register(r.Server("hub", exports("lamp")).Node(), "lamp", "desk")
		pass(time.Minute)
		tap := r.Tap(memnet.Packet.Multicast)
		for level := range 300 {
			setLevel(t, lamp, level)
			pass(200 * time.Millisecond)
		}
		if n := len(tap.Packets()); n > 50 {
			t.Errorf("%d packets in a minute", n)
		}
		pass(7 * time.Second)
		equal(t, "last state", r.browse("mac", lamps)[0].Text[:1], "level=299")
	})
}

func TestAReflectorCausesNoConflict(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		lans := []*memnet.LAN{r.LAN("lan"), r.LAN("other")}
		r.Host("hub", lans...)
		mirror := r.Host("mirror", lans...)
		sides := []network.PacketConn{r.socket("mirror", "eth0"), r.socket("mirror", "eth1")}
		for i, side := range sides {
			go func() {
				buf := make([]byte, 9000)
				for n, from, err := side.ReadFrom(buf); err == nil; n, from, err = side.ReadFrom(buf) {
					if !isOwn(r, mirror, from.Addr()) {
						_ = sides[1-i].WriteTo(buf[:n], mdns)
					}
				}
			}()
		}
		for _, lan := range lans {
			lan.SetFaults(memnet.Faults{Delay: 20 * time.Millisecond})
		}
		echoes := r.Tap(func(p memnet.Packet) bool { return p.From == mirror })
		node := r.Server("hub", exports("lamp"), imports("all")).Node()
		lamp := r.register(node, "lamp", "desk")
		for level := range 3 {
			pass(time.Second)
			setLevel(t, lamp, level)
		}
		equal(t, "names", instanceNames(r.browse("mac", lamps)), "desk")
		equal(t, "imported", itemNames(must(node.Lookup(t.Context(), lookup.Type(lamps)))))
		pass(5 * time.Minute)
		tap := r.Tap(memnet.Packet.Multicast)
		pass(5 * time.Minute)
		if n := len(tap.Packets()); n > 100 || len(echoes.Packets()) == 0 {
			t.Errorf("%d packets in five quiet minutes, after %d echoes", n, len(echoes.Packets()))
		}
	})
}

func isOwn(r rig, host *memnet.Host, addr netip.Addr) bool {
	return slices.Contains(network.Addrs(must(network.From(r.Context(host.Name())).Interfaces())), addr)
}
