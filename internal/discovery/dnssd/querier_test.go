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

func (b *rig) found(what *browse) []Instance {
	var all []Instance
	for _, event := range difference(nil, b.querier.view(b.now, what), false) {
		all = append(all, event.Instance)
	}
	return all
}

func browsingRig(t *testing.T) (*rig, *browse) {
	b := newRig(t)
	what := b.browse("_ipp._tcp")
	b.run(10 * time.Minute)
	return b, what
}

func response(records ...record) message { return message{response: true, answers: records} }

func TestQueriesBackOff(t *testing.T) {
	b := newRig(t)
	start := b.now
	b.browse("_ipp._tcp")
	if first := count(t, "immediate packets", b.run(0), 1)[0]; !first.oneShot {
		t.Errorf("first packet %+v", first)
	}
	times := count(t, "queries", askedAt(b.run(4*time.Hour), ippName, dns.TypePTR), 15)
	within(t, "first query", times[0].Sub(start), 20*ms, 120*ms)
	for i := range len(times) - 1 {
		gap := min(time.Second<<i, time.Hour)
		within(t, "next query", times[i+1].Sub(times[i]), gap, gap+gap/50+120*ms)
	}
}

func TestAnotherHostsQuestionReplacesOurs(t *testing.T) {
	for name, c := range map[string]struct {
		from  netip.AddrPort
		query message
		want  int
	}{
		"the same":           {peer, ask(ippName, dns.TypePTR), 0},
		"knows more than us": {peer, ask(ippName, dns.TypePTR, deskPTR), 1},
		"one-shot":           {legacyPeer, ask(ippName, dns.TypePTR), 1},
	} {
		b := newRig(t)
		b.browse("_ipp._tcp")
		b.hear(c.from, c.query)
		count(t, "queries after "+name, askedAt(b.run(time.Second), ippName, dns.TypePTR), c.want)
	}
}

func TestKnownAnswersAreListedAndSplit(t *testing.T) {
	b, what := browsingRig(t)
	for i := range 100 {
		b.hear(peer, advert(fmt.Sprintf("%040d", i)))
	}
	b.querier.restart(b.now, what)
	packets, known := b.run(500 * ms)[1:], 0
	for i, p := range packets {
		if known += len(p.answers); p.truncated != (i < len(packets)-1) || (len(p.questions) > 0) != (i == 0) {
			t.Errorf("packet %d: TC %v, %d questions", i, p.truncated, len(p.questions))
		}
	}
	if known != 100 || len(packets) < 2 {
		t.Errorf("%d known answers in %d packets", known, len(packets))
	}
}

func TestOneShotAnswersAreNotListedAsKnown(t *testing.T) {
	b := newRig(t)
	what := b.browse("_ipp._tcp")
	b.run(0)
	b.querier.receive(b.now, lan.id(), peer, advert("desk"), true)
	count(t, "instances", b.found(what), 1)
	count(t, "known answers", count(t, "queries", b.run(500*ms), 1)[0].answers, 0)
	b.hear(peer, advert("desk"))
	count(t, "known answers after a multicast", count(t, "queries", b.run(time.Second), 1)[0].answers, 1)
}

func TestAGoodbyeOutranksAOneShotAnswerThatItOvertook(t *testing.T) {
	b := newRig(t)
	what := b.browse("_ipp._tcp")
	b.run(0)
	b.hear(peer, response(ptrRecord(ippName, deskName, 0)))
	b.querier.receive(b.now, lan.id(), peer, advert("desk"), true)
	b.querier.receive(b.now, lan.id(), otherPeer, advert("hall"), true)
	if found := count(t, "instances", b.found(what), 1); found[0].Name != "hall" {
		t.Errorf("found %q, want hall", found[0].Name)
	}
	b.querier.restart(b.now, what)
	b.run(0)
	b.querier.receive(b.now, lan.id(), peer, advert("desk"), true)
	count(t, "instances after a later question", b.found(what), 2)
}

func TestUnpluggedDeviceGoesWithItsSRV(t *testing.T) {
	b, what := browsingRig(t)
	start := b.now
	b.hear(peer, advert("desk"))
	for i, at := range count(t, "refreshes", askedAt(b.run(hostTTL-ms), deskName, dns.TypeSRV), 4) {
		due := hostTTL / 100 * time.Duration(80+5*i)
		within(t, "refresh", at.Sub(start), due-ms, due+hostTTL/50)
	}
	count(t, "instances before expiry", b.found(what), 1)
	b.run(ms)
	count(t, "instances", b.found(what), 0)
}

func TestGoodbyeTakesASecond(t *testing.T) {
	b, what := browsingRig(t)
	goodbye := response(ptrRecord(ippName, deskName, 0))
	b.hear(peer, advert("desk"))
	b.hear(peer, goodbye)
	b.run(900 * ms)
	b.hear(peer, response(deskPTR))
	b.run(5 * time.Second)
	count(t, "rescued instances", b.found(what), 1)
	b.hear(peer, goodbye)
	b.run(time.Second)
	count(t, "instances", b.found(what), 0)
}

func TestCacheFlush(t *testing.T) {
	b, what := browsingRig(t)
	b.hear(peer, advert("desk", "v=1"))
	b.run(2 * time.Second)
	moved := []netip.Addr{netip.MustParseAddr("10.0.0.7"), netip.MustParseAddr("10.0.0.8")}
	b.hear(peer, response(txtRecord(deskName, []string{"v=2"}, otherTTL), addressRecord("printer.local.", moved[0])))
	if text := b.found(what)[0].Text; !slices.Equal(text, []string{"v=2"}) {
		t.Errorf("text %q", text)
	}
	b.run(500 * ms)
	b.hear(peer, response(addressRecord("printer.local.", moved[1])))
	b.run(2 * time.Second)
	if addrs := b.found(what)[0].Addrs; !slices.Equal(addrs, moved) {
		t.Errorf("addresses %v", addrs)
	}
}

func TestMissingRecordsAreAskedFor(t *testing.T) {
	b, what := browsingRig(t)
	records := advert("desk").answers
	b.hear(peer, response(records[0]))
	packets := b.run(200 * ms)
	count(t, "SRV questions", askedAt(packets, deskName, dns.TypeSRV), 1)
	count(t, "TXT questions", askedAt(packets, deskName, dns.TypeTXT), 1)
	b.hear(peer, response(records[1]))
	count(t, "address questions", askedAt(b.run(200*ms), "printer.local.", dns.TypeA), 1)
	b.hear(peer, response(records[3]))
	count(t, "instances without text", b.found(what), 0)
	b.run(recordWait)
	count(t, "instances whose text never came", b.found(what), 1)
}

func TestOddNamesAndText(t *testing.T) {
	b, what := browsingRig(t)
	text := []string{"bin=\x00\xff", "empty=", "bare", "BIN=second"}
	b.hear(peer, advert("desk\r\n", text...))
	in := count(t, "instances", b.found(what), 1)[0]
	if in.Name != "desk\r\n" || !slices.Equal(in.Text, text) {
		t.Errorf("found %q with %q", in.Name, in.Text)
	}
	for key, want := range map[string]string{"Bin": "\x00\xff", "empty": "", "bare": ""} {
		if got, ok := in.Value(key); !ok || got != want {
			t.Errorf("Value(%q) = %q, %v", key, got, ok)
		}
	}
}

func TestWhatIsNotAResult(t *testing.T) {
	b, what := browsingRig(t)
	const web = "desk._http._tcp.local."
	b.hear(peer, response(ptrRecord("_http._tcp.local.", web, otherTTL), ptrRecord(ippName, web, otherTTL),
		srvRecord(web, "printer.local.", 80), txtRecord(web, nil, otherTTL), advert("").answers[3]))
	b.hear(peer, message{answers: advert("a known answer").answers})
	b.querier.receive(b.now, lan.id(), peer, advert("unicast that nobody asked for"), true)
	if cached := b.querier.links[lan.id()].bytes; cached != 0 {
		t.Errorf("%d bytes cached", cached)
	}
	local := advert("desk")
	local.answers[3] = addressRecord("printer.local.", netip.MustParseAddr("127.0.0.1"))
	b.hear(otherPeer, local)
	count(t, "instances", b.found(what), 0)
}

func TestFloodIsBoundedAndSparesRealInstances(t *testing.T) {
	b, what := browsingRig(t)
	b.hear(peer, advert("desk"))
	b.hear(peer, advert("desk"))
	text := slices.Repeat([]string{strings.Repeat("x", 255)}, 8)
	for i := range 3000 {
		records := advert(fmt.Sprint("fake ", i), text...).answers
		b.hear(otherPeer, response(records[0], records[2]))
	}
	if packets := b.run(500 * ms); len(packets) > 20 {
		t.Errorf("the flood drew %d packets", len(packets))
	}
	if w := b.querier.links[lan.id()]; w.bytes > maxCacheBytes || len(w.asking) > maxUnresolved {
		t.Errorf("%d bytes cached, %d questions", w.bytes, len(w.asking))
	}
	b.hear(peer, advert("newcomer"))
	count(t, "instances", b.found(what), 2)
}
