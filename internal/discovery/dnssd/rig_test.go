package dnssd

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/network"
)

const (
	ippName  = "_ipp._tcp.local."
	deskName = "desk." + ippName
)

var (
	lan = link{Interface: network.Interface{Index: 2, Name: "eth0", MTU: 1500, Flags: net.FlagUp | net.FlagMulticast,
		Addrs: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}}}
	self       = netip.MustParseAddrPort("10.0.0.1:5353")
	peer       = netip.MustParseAddrPort("10.0.0.2:5353")
	otherPeer  = netip.MustParseAddrPort("10.0.0.3:5353")
	legacyPeer = netip.MustParseAddrPort("10.0.0.2:40000")
	desk       = Instance{Name: "desk", Type: "_ipp._tcp", Subtypes: []string{"_color"}, Port: 631, Text: []string{"rp=print"}}
)

// A rig drives one host's rules by hand, on one link. As on a real link, the host hears its own multicast.
type rig struct {
	t         *testing.T
	now       time.Time
	responder *responder
	querier   *querier
	sent      []sent
}

type sent struct {
	datagram
	at   time.Time
	size int
}

func newRig(t *testing.T) *rig {
	b := &rig{t: t, now: time.Unix(1e9, 0), responder: newResponder("My Host.lan", "tag", func(_, _ string) {}), querier: newQuerier()}
	b.responder.setLink(b.now, lan)
	b.querier.setLink(b.now, lan)
	return b
}

// settledRig has published the instances and gone quiet.
func settledRig(t *testing.T, instances ...Instance) *rig {
	b := newRig(t)
	for _, in := range instances {
		b.publish(in)
	}
	b.run(10 * time.Second)
	return b
}

func (b *rig) publish(in Instance) *service {
	in, err := in.checked()
	if err != nil {
		b.t.Fatal(err)
	}
	return b.responder.add(in)
}

func (b *rig) browse(serviceType string) *browse {
	what := &browse{name: browseName(serviceType, ""), serviceType: serviceType, maxInterval: lastInterval}
	b.querier.add(b.now, what)
	return what
}

func (b *rig) hear(from netip.AddrPort, m message) {
	m, _ = readMessage(packed(b.t, m))
	b.querier.receive(b.now, lan.id(), from, m, false)
	b.send(b.responder.receive(b.now, lan.id(), from, m))
}

func (b *rig) send(datagrams []datagram) {
	for _, d := range datagrams {
		b.sent = append(b.sent, sent{d, b.now, len(packed(b.t, d.message))})
		if d.to == groupV4 && !d.oneShot && d.link == lan.id() {
			b.hear(self, d.message)
		}
	}
}

// run lets time pass, and returns what was sent since the last run.
func (b *rig) run(d time.Duration) []sent {
	for end := b.now.Add(d); ; {
		answers, answerAt := b.responder.tick(b.now)
		queries, queryAt := b.querier.tick(b.now)
		if out := slices.Concat(answers, queries); len(out) > 0 {
			b.send(out)
			continue
		}
		if b.now.Equal(end) {
			all := b.sent
			b.sent = nil
			return all
		}
		b.now = sooner(end, sooner(answerAt, queryAt))
	}
}

func ask(name string, kind uint16, known ...record) message {
	return message{questions: []question{{name: name, kind: kind}}, answers: known}
}

func answersOf(packets []sent, kind uint16) []record {
	var records []record
	for _, p := range packets {
		for _, r := range p.answers {
			if p.response && r.kind == kind {
				records = append(records, r)
			}
		}
	}
	return records
}

// askedAt lists when the continuous querier or the prober asked a question.
func askedAt(packets []sent, name string, kind uint16) []time.Time {
	var times []time.Time
	for _, p := range packets {
		if !p.oneShot && slices.ContainsFunc(p.questions, func(q question) bool { return q.set() == setKey{name, kind} }) {
			times = append(times, p.at)
		}
	}
	return times
}

func within(t *testing.T, what string, got, least, most time.Duration) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s after %v, want %v to %v", what, got, least, most)
	}
}

func count[T any](t *testing.T, what string, got []T, want int) []T {
	t.Helper()
	if len(got) != want {
		t.Fatalf("%d %s, want %d: %+v", len(got), what, want, got)
	}
	return got
}

func srvRecord(name, host string, port uint16) record {
	data := binary.BigEndian.AppendUint16(make([]byte, srvFixed-2), port)
	return record{name: name, kind: dns.TypeSRV, data: string(data), target: host, ttl: hostTTL, unique: true}
}

func txtRecord(name string, texts []string, ttl time.Duration) record {
	if len(texts) == 0 {
		texts = []string{""} // RFC 6763 §6.1 forbids empty rdata.
	}
	var data []byte
	for _, text := range texts {
		data = append(append(data, byte(len(text))), text...)
	}
	return record{name: name, kind: dns.TypeTXT, data: string(data), ttl: ttl, unique: true}
}

func addressRecord(host string, addr netip.Addr) record {
	kind := dns.TypeAAAA
	if addr.Is4() {
		kind = dns.TypeA
	}
	return record{name: host, kind: kind, data: string(addr.AsSlice()), ttl: hostTTL, unique: true}
}

func (b *rig) probing(s *service) bool { return b.responder.zones[lan.id()].claims[s].probing }
