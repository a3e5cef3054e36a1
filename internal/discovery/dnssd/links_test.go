package dnssd

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/network"
)

func linkWith(index int, name string, prefixes ...string) link {
	l := link{Interface: network.Interface{Index: index, Name: name, MTU: 1500, Flags: lan.Flags}}
	for _, text := range prefixes {
		l.Addrs = append(l.Addrs, netip.MustParsePrefix(text))
	}
	return l
}

var (
	docker    = linkWith(3, "docker0", "172.17.0.1/16")
	secondLAN = linkWith(4, "eth1", "10.0.1.1/24")
)

func (b *rig) attach(l link) {
	local := []network.Interface{lan.Interface, l.Interface}
	b.responder.setLocal(local)
	b.responder.setLink(b.now, l)
	b.querier.local = local
	b.querier.setLink(b.now, l)
}

func (b *rig) hearOn(l link, from string, m message) {
	sender := netip.AddrPortFrom(netip.MustParseAddr(from), mdnsPort)
	b.querier.receive(b.now, l.id(), sender, m, false)
	b.send(b.responder.receive(b.now, l.id(), sender, m))
}

func sentOn(l link, packets []sent) []sent {
	return slices.DeleteFunc(slices.Clone(packets), func(p sent) bool { return p.link != l.id() })
}

func TestANewLinkDisturbsNoOther(t *testing.T) {
	web := Instance{Name: "desk", Type: "_ipp._tcp", Port: 80, Addrs: []netip.Addr{self.Addr()}}
	b := settledRig(t, web)
	b.attach(docker)
	web.Addrs = append(web.Addrs, docker.Addrs[0].Addr())
	b.responder.update(b.responder.services[0], web)
	packets := b.run(300 * ms)
	b.hear(legacyPeer, ask(deskName, dns.TypeSRV))
	packets = append(packets, b.run(time.Minute)...)

	reply := count(t, "packets on the LAN", sentOn(lan, packets), 1)[0]
	if got := count(t, "addresses", reply.extras, 1)[0].addr(); got != self.Addr() {
		t.Errorf("the LAN is told %v", got)
	}
	count(t, "probes on the new link", askedAt(sentOn(docker, packets), deskName, dns.TypeANY), probeCount)
	for _, r := range count(t, "addresses on the new link", answersOf(sentOn(docker, packets), dns.TypeA), announceCount) {
		if !docker.Has(r.addr()) {
			t.Errorf("containers are told %v", r.addr())
		}
	}
}

func TestOnlyNewSubnetsCallForProbes(t *testing.T) {
	for probes, changed := range map[int]link{
		0:          linkWith(lan.Index, lan.Name, "10.0.0.7/24", "2001:db8::1/64"),
		probeCount: linkWith(lan.Index, lan.Name, "10.5.0.7/24"),
	} {
		b := settledRig(t, desk)
		b.responder.setLink(b.now, changed)
		packets := b.run(time.Minute)
		count(t, "probes", askedAt(packets, deskName, dns.TypeANY), probes)
		count(t, "announcements and a goodbye", answersOf(packets, dns.TypeA), announceCount+1)
	}
}

func TestANameLostOnOneLinkIsWithdrawnFromTheOthers(t *testing.T) {
	b := settledRig(t, desk)
	b.attach(secondLAN)
	b.run(250 * ms)
	b.hearOn(secondLAN, "10.0.1.2", advert("desk"))
	packets := b.run(time.Minute)
	goodbye := ptrRecord(ippName, deskName, 0)
	if !slices.Contains(answersOf(sentOn(lan, packets), dns.TypePTR), goodbye) || slices.Contains(answersOf(sentOn(secondLAN, packets), dns.TypePTR), goodbye) {
		t.Errorf("sent %+v", answersOf(packets, dns.TypePTR))
	}
	count(t, "probes for the new name", askedAt(packets, `desk\ \(2\).`+ippName, dns.TypeANY), 2*probeCount)
}

func TestTheLibraryBuildsTheRecordsThatWeMean(t *testing.T) {
	in := Instance{Name: awkwardName, Type: "_ipp._tcp", Host: "nas.example.org", Text: []string{`path=C:\dir\123`, "raw=\x00\xff\""}}
	s, name := &service{Instance: in, label: in.Name}, escape(in.Name)+"."+ippName
	want := []record{
		ptrRecord(ippName, name, otherTTL), srvRecord(name, "nas.example.org.", 0), txtRecord(name, in.Text, otherTTL),
		ptrRecord(typesName, ippName, otherTTL),
	}
	if got := new(responder).recordsOn(lan, s); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
