package discovery_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/miekg/dns"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

// announcements returns when host multicast a pointer to its registrar, and with what lifetime.
func announcements(t *testing.T, tap *memnet.Tap, host *memnet.Host, since time.Time) string {
	t.Helper()
	var sent []string
	for _, packet := range tap.Packets() {
		var m dns.Msg
		check(t, m.Unpack(packet.Data))
		for _, record := range m.Answer {
			if h := record.Header(); m.Response && packet.From == host && h.Name == "_djinn._tcp.local." {
				sent = append(sent, fmt.Sprintf("%s:%d", packet.At.Sub(since), h.Ttl))
			}
		}
	}
	return strings.Join(sent, " ")
}

func TestAnnouncementsAndGoodbye(t *testing.T) {
	for every, want := range map[time.Duration]string{
		0:                "0s:120 1s:120 3s:120 25s:0",
		10 * time.Second: "0s:120 1s:120 3s:120 10s:120 20s:120 25s:0",
	} {
		inMemory(t, func(t *testing.T, n *memnet.Network) {
			tap, start := n.Tap(memnet.Packet.Multicast), time.Now()
			r := serve(t, n.Host("nas"), plain{Every: every})
			time.Sleep(25 * time.Second)
			r.stop()
			if got := announcements(t, tap, n.Host("nas"), start); got != want {
				t.Errorf("every %s: %s, want %s", every, got, want)
			}
		})
	}
}

func TestARegistrarThatWasHeardStaysSilent(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		find(t, n.Host("laptop"), discovery.Config{})
		serve(t, n.Host("nas"), plain{})
		time.Sleep(5 * time.Second)
		tap := n.Tap(memnet.Packet.Multicast)
		time.Sleep(50 * time.Second)
		if answers := announcements(t, tap, n.Host("nas"), time.Now()); answers != "" || len(tap.Packets()) < 3 {
			t.Errorf("%d packets, with the answers %s", len(tap.Packets()), answers)
		}
	})
}

func TestTheLargestAnnouncementIsNotFragmented(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		var groups []string
		for i := range 16 {
			groups = append(groups, fmt.Sprintf("%063d", i))
		}
		fragmented := n.Tap(func(p memnet.Packet) bool { return p.Fragments > 1 })
		r := serve(t, n.Host(strings.Repeat("ü", 30)+".example.org"), inGroups(groups...))
		time.Sleep(time.Minute)
		find(t, n.Host("laptop"), discovery.Config{Groups: groups[15:]}).sees(atOnce, r)
		time.Sleep(time.Minute)
		if len(fragmented.Packets()) > 0 {
			t.Error("a packet was fragmented")
		}
	})
}

func TestAnIdleLANIsQuiet(t *testing.T) {
	const hosts, minutes = 100, 5
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		n.SetFaults(memnet.Faults{Delay: time.Millisecond})
		var finders []*seeker
		var registrars []registrar
		for i := range hosts {
			host := n.Host(fmt.Sprint("host", i))
			host.Interface("eth0").SetAddrs(host.Addr().String()+"/16", fmt.Sprintf("fe80::%d/64", i+1))
			if i < 2 {
				registrars = append(registrars, serve(t, host, plain{}))
			}
			finders = append(finders, find(t, host, discovery.Config{}))
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(2 * time.Minute)
		tap := n.Tap(memnet.Packet.Multicast)
		time.Sleep(minutes * time.Minute)
		rate := float64(len(tap.Packets())) / hosts / minutes
		if t.Logf("%.2f packets per host per minute", rate); rate >= 1 {
			t.Fail()
		}
		for _, f := range finders {
			f.sees(atOnce, registrars...)
		}
	})
}

// pose announces registrars that do not exist, at an address that swallows packets.
func pose(t *testing.T, on place, count int, text ...string) {
	endpoint, err := dnssd.Open(on.Context(t.Context()), dnssd.Config{})
	check(t, err)
	t.Cleanup(endpoint.Close)
	for i := range count {
		_, err := endpoint.Publish(dnssd.Instance{
			Name: fmt.Sprint("z", i), Type: "_djinn._tcp", Port: 7160, Unique: true,
			Addrs: []netip.Addr{netip.MustParseAddr("10.1.9.9")}, Text: append(text, "id="+uuid.NewString(), "run=1"),
		})
		check(t, err)
	}
}

func TestFalseAnnouncementsKeepNoRegistrarOut(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		first := serve(t, n.Host("nas1"), plain{})
		f := find(t, n.Host("laptop"), discovery.Config{})
		f.sees(atOnce, first)
		pose(t, n.Host("poser"), 200, "v=1", "g1=public")
		time.Sleep(10 * time.Second)
		f.sees(atOnce, first, serve(t, n.Host("nas2"), plain{}))
		f.told("discovered discovered")
	})
}

func TestOtherGroupsCrowdNoRegistrarOut(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		nas := n.Host("nas")
		r := serve(t, nas, plain{})
		time.Sleep(time.Minute)
		f := find(t, n.Host("laptop"), discovery.Config{})
		f.sees(atOnce, r)
		f.told("discovered")
		n.Partition(nas)
		f.sees(13 * time.Second)
		pose(t, n.Host("poser"), 200, "v=1", "g1=other")
		time.Sleep(10 * time.Second)
		f.fails("and 120 more")
		n.Heal()
		f.sees(5*time.Second, r)
	})
}

func TestAnotherVersionIsReported(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		pose(t, n.Host("future"), 1, "v=2", "g1=public")
		find(t, n.Host("laptop"), discovery.Config{}).fails(`discovery version "2"`)
	})
}

func TestAdvertiseReplacesTheAddress(t *testing.T) {
	for _, advertised := range []string{"10.2.0.1:7200", "gateway:7200"} {
		inMemory(t, func(t *testing.T, n *memnet.Network) {
			n.Route(n.LAN("lan"), n.LAN("far"))
			gateway := n.Host("gateway", n.LAN("far"))
			gateway.Attach("eth1", n.LAN("lan"))
			serve(t, gateway, plain{Port: 7200, Advertise: advertised})
			find(t, n.Host("laptop"), discovery.Config{}).reaches(atOnce, "10.2.0.1:7200")
		})
	}
}
