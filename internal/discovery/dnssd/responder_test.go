package dnssd

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/fault"
)

const ms = time.Millisecond

var deskPTR = ptrRecord(ippName, deskName, otherTTL)

func TestProbesThenAnnouncesThenStaysQuiet(t *testing.T) {
	b := newRig(t)
	start := b.now
	b.publish(desk)
	b.hear(legacyPeer, ask(ippName, dns.TypePTR)) // too early for an answer
	packets := count(t, "packets", b.run(24*time.Hour), 6)
	within(t, "first probe", packets[0].at.Sub(start), 0, 250*ms)
	for i, gap := range []time.Duration{250 * ms, 250 * ms, 250 * ms, time.Second, 2 * time.Second} {
		within(t, fmt.Sprint("packet ", i+1), packets[i+1].at.Sub(packets[i].at), gap, gap)
	}
	count(t, "probes", askedAt(packets[:3], deskName, dns.TypeANY), 3)
	count(t, "proposed records", packets[0].authorities, 2)
	for _, r := range count(t, "announced records", packets[5].answers, 6) {
		if r.unique == (r.kind == dns.TypePTR) {
			t.Errorf("wrong cache-flush bit on %+v", r)
		}
	}
	if host := answersOf(packets, dns.TypeSRV)[0].target; host != "my-host-tag.local." {
		t.Errorf("host name %q", host)
	}
}

func TestUniqueNameNeedsNoProbe(t *testing.T) {
	b := newRig(t)
	b.publish(Instance{Name: "f00d", Type: "_ipp._tcp", Unique: true})
	count(t, "SRV records", answersOf(b.run(0), dns.TypeSRV), 1)
}

func TestConflictWhileProbingRenames(t *testing.T) {
	b := newRig(t)
	s := b.publish(desk)
	b.run(250 * ms)
	b.hear(peer, advert("DESK"))
	for _, r := range answersOf(b.run(10*time.Second), dns.TypePTR) {
		if r.target == deskName {
			t.Errorf("spoke for the other host's name: %+v", r)
		}
	}
	if s.label != "desk (2)" || b.probing(s) {
		t.Errorf("name %q, probing %v", s.label, b.probing(s))
	}
}

func TestLaterConflictProbesAgain(t *testing.T) {
	b := settledRig(t, desk)
	b.hear(peer, advert("desk"))
	count(t, "probes", askedAt(b.run(10*time.Second), deskName, dns.TypeANY), 3)

	b.hear(peer, advert("desk"))
	b.run(250 * ms)
	b.hear(peer, advert("desk"))
	for _, r := range answersOf(b.run(10*time.Second), dns.TypePTR) {
		if r.ttl == 0 || r.target == deskName {
			t.Errorf("after losing the name, sent %+v", r)
		}
	}
}

func TestEndlessConflictsAreSlowed(t *testing.T) {
	b := newRig(t)
	s := b.publish(Instance{Name: strings.Repeat("é", 31), Type: "_ipp._tcp"})
	for range 240 {
		b.run(250 * ms)
		b.hear(peer, advert(s.label))
	}
	if s.renames < conflictBurst || s.renames > conflictBurst+12 || len(s.label) > maxLabel {
		t.Errorf("%d renames in a minute, ending at %q", s.renames, s.label)
	}
}

func TestTieBreak(t *testing.T) {
	for text, wantDelay := range map[string]bool{"rp=aaaaa": false, "rp=zzzzz": true} {
		b := newRig(t)
		s := b.publish(desk)
		b.run(250 * ms)
		probe := ask(deskName, dns.TypeANY)
		probe.authorities = advert("desk", text).answers[1:3]
		b.hear(peer, probe)
		if delayed := len(b.run(999*ms)) == 0; delayed != wantDelay {
			t.Errorf("against %s: waited %v, want %v", text, delayed, wantDelay)
		}
		if b.run(2 * time.Second); b.probing(s) || s.label != "desk" {
			t.Errorf("against %s: name %q, probing %v", text, s.label, b.probing(s))
		}
	}
}

func TestNameIsDefendedAtOnce(t *testing.T) {
	b := settledRig(t, desk)
	probe := ask(deskName, dns.TypeANY)
	probe.authorities = advert("desk").answers[1:3]
	for range 2 {
		b.hear(peer, probe)
		count(t, "SRV records", answersOf(b.run(0), dns.TypeSRV), 1)
		b.run(250 * ms)
	}
}

func TestAnswerTiming(t *testing.T) {
	b := settledRig(t, desk)
	start := b.now
	b.hear(peer, ask("_IPP._tcp.Local.", dns.TypePTR))
	first := count(t, "answers", b.run(200*ms), 1)[0]
	within(t, "shared answer", first.at.Sub(start), 20*ms, 120*ms)
	count(t, "extras", first.extras, 3)

	for range 50 {
		b.hear(peer, ask(ippName, dns.TypePTR))
	}
	second := count(t, "answers to a burst", b.run(5*time.Second), 1)[0]
	within(t, "repeated answer", second.at.Sub(first.at), time.Second, time.Second)

	b.hear(peer, ask(deskName, dns.TypeSRV))
	count(t, "immediate unique answers", b.run(0), 1)
}

func TestWhatIsAnswered(t *testing.T) {
	halfSpent := deskPTR
	halfSpent.ttl = otherTTL/2 - time.Second
	for name, c := range map[string]struct {
		from  netip.AddrPort
		query message
		want  uint16
	}{
		"subtype":          {peer, ask("_color._sub."+ippName, dns.TypePTR), dns.TypePTR},
		"other subtype":    {peer, ask("_mono._sub."+ippName, dns.TypePTR), 0},
		"types":            {peer, ask(typesName, dns.TypePTR), dns.TypePTR},
		"address":          {peer, ask("my-host-tag.local.", dns.TypeA), dns.TypeA},
		"missing family":   {peer, ask("my-host-tag.local.", dns.TypeAAAA), dns.TypeNSEC},
		"known":            {peer, ask(ippName, dns.TypePTR, deskPTR), 0},
		"known, but aging": {peer, ask(ippName, dns.TypePTR, halfSpent), dns.TypePTR},
		"off link":         {netip.MustParseAddrPort("192.0.2.1:5353"), ask(ippName, dns.TypePTR), 0},
		"off link, legacy": {netip.MustParseAddrPort("192.0.2.1:53"), ask(ippName, dns.TypePTR), 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := settledRig(t, desk)
			b.hear(c.from, c.query)
			if packets := b.run(time.Second); c.want == 0 {
				count(t, "packets", packets, 0)
			} else {
				count(t, "answers", answersOf(packets, c.want), 1)
			}
		})
	}
}

func TestKnownAnswersContinue(t *testing.T) {
	query := ask(ippName, dns.TypePTR)
	query.truncated = true
	for from, want := range map[netip.AddrPort]int{peer: 0, otherPeer: 1} {
		b := settledRig(t, desk)
		b.hear(peer, query)
		count(t, "early answers", b.run(399*ms), 0)
		b.hear(from, message{answers: []record{deskPTR}})
		count(t, "answers", b.run(time.Second), want)
	}
}

func TestAnotherHostsAnswerReplacesOurs(t *testing.T) {
	b := settledRig(t, desk)
	listed := ptrRecord(typesName, ippName, otherTTL)
	b.hear(peer, ask(typesName, dns.TypePTR))
	b.hear(otherPeer, message{response: true, answers: []record{listed}})
	count(t, "answers", b.run(5*time.Second), 0)

	listed.ttl = 0 // Its goodbye would take our type off the list too.
	b.hear(otherPeer, message{response: true, answers: []record{listed}})
	count(t, "rescues", answersOf(b.run(500*ms), dns.TypePTR), 1)
}

func TestUnicastAnswers(t *testing.T) {
	b := settledRig(t, desk)
	query := ask("_IPP._tcp.local.", dns.TypePTR)
	query.id = 77
	b.hear(legacyPeer, query)
	reply := count(t, "replies", b.run(0), 1)[0]
	if reply.to != legacyPeer || reply.id != 77 || !slices.Equal(reply.questions, query.questions) {
		t.Errorf("legacy reply %+v", reply)
	}
	for _, r := range count(t, "records", slices.Concat(reply.answers, reply.extras), 4) {
		if r.unique || r.ttl > legacyTTL {
			t.Errorf("legacy record %+v", r)
		}
	}

	query.questions[0].unicast = true
	for _, want := range []netip.AddrPort{peer, groupV4} { // Multicast is due after a quarter of the TTL.
		b.hear(peer, query)
		if to := count(t, "replies", b.run(otherTTL/4), 1)[0].to; to != want {
			t.Errorf("reply to %v, want %v", to, want)
		}
	}
}

func TestUpdateAndGoodbye(t *testing.T) {
	b := settledRig(t, desk)
	s := b.responder.services[0]
	echo := message{response: true, answers: []record{txtRecord(deskName, desk.Text, otherTTL)}}
	changed := desk
	changed.Text, changed.Subtypes = []string{"rp=other"}, nil
	b.responder.update(s, changed)
	packets := b.run(0)
	if gone := count(t, "goodbyes", packets[0].answers, 1)[0]; gone.ttl != 0 || !strings.HasPrefix(gone.name, "_color.") {
		t.Errorf("goodbye %+v", gone)
	}
	if txt := count(t, "TXT records", answersOf(packets, dns.TypeTXT), 1)[0]; !slices.Equal(txt.texts(), changed.Text) {
		t.Errorf("announced %q", txt.texts())
	}
	b.hear(peer, echo)
	count(t, "probes after a late echo", askedAt(b.run(10*time.Second), deskName, dns.TypeANY), 0)

	b.responder.remove(s)
	for _, r := range count(t, "goodbyes", count(t, "packets", b.run(time.Hour), 1)[0].answers, 5) {
		if r.ttl != 0 {
			t.Errorf("goodbye %+v", r)
		}
	}
}

func TestProxiedAddresses(t *testing.T) {
	local, remote := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("10.0.0.9")
	b := newRig(t)
	b.publish(Instance{Name: "hidden", Type: "_ipp._tcp", Addrs: []netip.Addr{local}})
	count(t, "packets about loopback", b.run(time.Minute), 0)
	b.publish(Instance{Name: "shown", Type: "_ipp._tcp", Addrs: []netip.Addr{local, remote}})
	for _, r := range count(t, "addresses", answersOf(b.run(time.Minute), dns.TypeA), announceCount) {
		if r.addr() != remote {
			t.Errorf("announced %v", r.addr())
		}
	}
}

func TestNoPacketExceedsTheMTU(t *testing.T) {
	b := newRig(t)
	b.browse("_ipp._tcp")
	for i := range 150 {
		in := Instance{Name: fmt.Sprintf("%063d", i), Type: "_ipp._tcp", Addrs: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 2)})}}
		in.Text = slices.Repeat([]string{strings.Repeat("x", 199)}, i%7)
		b.publish(in)
	}
	packets := b.run(10 * time.Second)
	b.hear(peer, ask(ippName, dns.TypePTR))
	answers := b.run(time.Second)
	count(t, "instances", answersOf(answers, dns.TypePTR), 150)
	b.hear(legacyPeer, ask(ippName, dns.TypePTR))
	legacy := count(t, "legacy replies", b.run(0), 1)
	if !legacy[0].truncated {
		t.Error("a partial legacy reply lacks the TC bit")
	}
	b.responder.removeAll()
	for _, p := range slices.Concat(packets, answers, legacy, b.run(0)) {
		if p.size > 1500-48 {
			t.Fatalf("a packet of %d bytes", p.size)
		}
	}
}

func TestBadInstancesAreRefused(t *testing.T) {
	for want, in := range map[string]Instance{
		"empty name":         {Type: "_ipp._tcp"},
		"service type":       {Name: "a", Type: "ipp"},
		"DNS-SD name length": {Name: strings.Repeat("a", 64), Type: "_ipp._tcp"},
		"TXT string length":  {Name: "a", Type: "_ipp._tcp", Text: []string{strings.Repeat("a", 256)}},
		"TXT size":           {Name: "a", Type: "_ipp._tcp", Text: slices.Repeat([]string{"key=value"}, 200)},
		"is not a host name": {Name: "a", Type: "_ipp._tcp", Host: "a..b"},
	} {
		_, err := in.checked()
		if (!errors.Is(err, fault.ErrInvalid) && !errors.Is(err, fault.ErrLimit)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
