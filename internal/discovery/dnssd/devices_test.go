package dnssd

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// device returns the PTR, SRV, TXT and address records of an instance on "esp32.local". Its labels are not escaped.
func device(labels string, port uint16, text string, addrs ...string) []record {
	name := labels + "." + ippName
	records := []record{ptrRecord(ippName, name, otherTTL), srvRecord(name, "esp32.local.", port), txtRecord(name, []string{text}, otherTTL)}
	for _, addr := range addrs {
		records = append(records, addressRecord("esp32.local.", netip.MustParseAddr(addr)))
	}
	return records
}

// renamed gives a device's instance another full name, and leaves it listed under its type.
func renamed(records []record, name string) []record {
	records = slices.Clone(records)
	records[0].target, records[1].name, records[2].name = name, name, name
	return records
}

func deviceRig(t *testing.T) (*rig, *browse) {
	b, what := browsingRig(t)
	what.devices = true
	return b, what
}

func (b *rig) expect(what *browse, want ...string) {
	b.t.Helper()
	var got []string
	for _, in := range b.found(what) {
		got = append(got, fmt.Sprint(in.Name, " ", in.Port, " ", in.Text, in.Addrs))
	}
	if !slices.Equal(got, want) {
		b.t.Errorf("found %q, want %q", got, want)
	}
}

func TestSloppyDevicesAreListed(t *testing.T) {
	const want = "a 80 [v=1] [10.0.0.2]"
	good := device("a", 80, "v=1", "10.0.0.2")
	for name, c := range map[string]struct {
		from    netip.AddrPort
		packets []message
		want    string
	}{
		"a dot as a label break": {peer, []message{response(device(`Meter\ v1.2`, 80, "v=1", "10.0.0.2")...)}, "Meter v1.2 80 [v=1] [10.0.0.2]"},
		"a dot spelled both ways": {peer, []message{response(device(`a.b`, 80, "v=1", "10.0.0.2")...), response(device(`a\.b`, 80, "v=1")...)},
			"a.b 80 [v=1] [10.0.0.2]"},
		"from a free port":             {legacyPeer, []message{response(good...)}, want},
		"in the authority section":     {peer, []message{{response: true, answers: good[:1], authorities: good[1:]}}, want},
		"backwards, one a packet":      {peer, []message{response(good[3]), response(good[2]), response(good[1]), response(good[0])}, want},
		"under a subtype alone":        {peer, []message{response(ptrRecord("_x._sub."+ippName, good[0].target, otherTTL)), response(good[1:]...)}, want},
		"under a subtype without _sub": {peer, []message{response(ptrRecord("_x."+ippName, good[0].target, otherTTL)), response(good[1:]...)}, want},
		"named after another type":     {peer, []message{response(renamed(good, "a._printer._tcp.local.")...)}, want},
		"named after no type":          {peer, []message{response(renamed(good, "a.local.")...)}, want},
		"named after two types":        {peer, []message{response(good...), response(renamed(device("a", 515, "v=2"), "a._printer._tcp.local.")...)}, want},
		"with no SRV record":           {peer, []message{response(good[0], good[2])}, "a 0 [v=1] []"},
		"with a PTR record alone":      {peer, []message{response(good[0])}, "a 0 [] []"},
		"with a loopback address":      {peer, []message{response(device("a", 80, "v=1", "127.0.1.1")...)}, "a 80 [v=1] []"},
		"with all its addresses":       {peer, []message{response(device("a", 80, "v=1", "10.0.0.2", "10.200.0.1", "fd00::1")...)}, want},
	} {
		t.Run(name, func(t *testing.T) {
			b, what := deviceRig(t)
			for _, m := range c.packets {
				b.hear(c.from, m)
				b.run(200 * ms)
			}
			b.run(serviceWait + time.Second)
			b.expect(what, c.want)
		})
	}
}

func TestAnInstanceWithNoSRVRecordLastsWhileItAnswers(t *testing.T) {
	b, what := deviceRig(t)
	ptr := device("a", 80, "v=1")[0]
	b.hear(peer, response(ptr))
	b.run(serviceWait - 100*ms)
	b.expect(what)
	for range 600 {
		if askedAt(b.run(time.Second), ippName, dns.TypePTR) != nil {
			b.hear(peer, response(ptr))
		}
		if b.expect(what, "a 0 [] []"); t.Failed() {
			return
		}
	}
	b.run(hostTTL + time.Second)
	b.expect(what)
}

func TestASilentDeviceDoesNotLingerAsItsPTRRecord(t *testing.T) {
	b, what := deviceRig(t)
	b.attach(secondLAN)
	records := device("a", 80, "v=1", "10.0.0.2")
	b.hear(peer, response(records...))
	b.run(time.Minute)
	b.hearOn(secondLAN, secondLAN.Addrs[0].Addr().Next().String(), response(records[0]))
	b.run(hostTTL - time.Minute + time.Second)
	b.expect(what)
	b.run(10 * time.Minute)
	b.expect(what)

	b.hear(peer, response(records[0]))
	b.run(serviceWait + time.Second)
	b.expect(what, "a 0 [v=1] []")
}

func TestAnErrorCodeAndAPaddedNameHideNothing(t *testing.T) {
	packet := append(packed(t, response(deskPTR)), 0, 0)
	packet[3] |= dns.RcodeNameError
	packet[headerSize+len(wireName(ippName))+recordFixed-1] += 2
	if m, _ := readMessage(packet); !slices.Equal(m.answers, []record{deskPTR}) {
		t.Errorf("read %+v", m)
	}
}

func TestADeviceThatAnswersOnlyByUnicastIsFoundAndKept(t *testing.T) {
	b := newRig(t)
	what := b.browse("_ipp._tcp")
	what.devices = true
	b.run(10 * time.Second)
	records := device("a", 80, "v=1", "10.0.0.2")
	for i := range records {
		records[i].ttl, records[i].unique = hostTTL, false
	}
	for second := 0; second < 1200 && !t.Failed(); second++ {
		if slices.ContainsFunc(b.run(time.Second), func(p sent) bool { return p.oneShot && p.questions[0].name == ippName }) {
			b.querier.receive(b.now, lan.id(), peer, response(records...), true)
		}
		if second > 10 {
			b.expect(what, "a 80 [v=1] [10.0.0.2]")
		}
	}
}

func TestTwoDevicesMakeNoMixture(t *testing.T) {
	for name, second := range map[string]link{"on one link": lan, "on two links": secondLAN} {
		addr := strings.TrimSuffix(second.Addrs[0].Addr().String(), "1") + "3"
		start := func(t *testing.T) (*rig, *browse) {
			b, what := deviceRig(t)
			b.attach(secondLAN)
			b.hear(peer, response(device("a", 80, "v=1", "10.0.0.2")...))
			b.run(500 * ms)
			return b, what
		}
		t.Run("one host name "+name, func(t *testing.T) {
			b, what := start(t)
			for range 2 {
				b.hearOn(second, addr, response(device("b", 81, "v=2", addr)...))
				b.run(5 * time.Second)
				b.expect(what, "a 80 [v=1] [10.0.0.2]", "b 81 [v=2] ["+addr+"]")
			}
		})
		t.Run("one instance name "+name, func(t *testing.T) {
			b, what := start(t)
			rival := device("a", 80, "v=2", addr)
			b.hearOn(second, addr, response(rival[:2]...))
			b.expect(what, "a 80 [v=1] [10.0.0.2]")
			b.hearOn(second, addr, response(rival[2:]...))
			b.expect(what, "a 80 [v=2] ["+addr+"]")
			b.run(200 * ms)
			b.hear(peer, response(device("a", 80, "v=1", "10.0.0.2")...))
			b.expect(what, "a 80 [v=2] ["+addr+"]")
		})
		t.Run("one device at two addresses "+name, func(t *testing.T) {
			b, what := start(t)
			b.hearOn(second, addr, response(device("a", 80, "v=1", addr)...))
			b.expect(what, "a 80 [v=1] [10.0.0.2 "+addr+"]")
		})
	}
}

func TestADeviceThatAnnouncesOnlyItsNewAddressIsFollowed(t *testing.T) {
	b, what := deviceRig(t)
	b.hear(peer, response(device("a", 80, "v=1", "10.0.0.2")...))
	b.run(10 * time.Second)
	moved := device("a", 80, "v=1", "10.0.0.3")
	b.hear(otherPeer, response(moved[3]))
	for _, r := range moved[1:3] {
		count(t, "questions", askedAt(b.run(200*ms), r.name, r.kind), 1)
		b.hear(otherPeer, response(r))
	}
	b.run(lastChance)
	b.expect(what, "a 80 [v=1] [10.0.0.3]")
}

func TestAProxyMayPointAtAnotherHost(t *testing.T) {
	b, what := deviceRig(t)
	records := device("a", 80, "v=1", "10.0.0.3")
	b.hear(peer, response(records[:3]...))
	b.hear(otherPeer, response(records[3]))
	b.run(recordWait)
	b.expect(what, "a 80 [v=1] [10.0.0.3]")
}

func TestThisHostsDaemonIsImportedWithoutItsBridge(t *testing.T) {
	b, what := deviceRig(t)
	b.attach(docker)
	b.hearOn(lan, "10.0.0.1", response(device("a", 80, "v=1", "10.0.0.1")...))
	b.hearOn(docker, "172.17.0.1", response(device("a", 80, "v=1", "172.17.0.1")...))
	b.expect(what, "a 80 [v=1] [10.0.0.1]")
}
