package dnssd

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

const awkwardName = `Büro v1.2 (2nd\floor)`

func packed(t testing.TB, m message) []byte {
	t.Helper()
	packet, err := m.pack()
	if err != nil {
		t.Fatal(err)
	}
	return packet
}

// advert is what another host says to publish an instance of _ipp._tcp.
func advert(label string, texts ...string) message {
	name := escape(label) + "." + ippName
	return message{response: true, answers: []record{
		ptrRecord(ippName, name, otherTTL), srvRecord(name, "printer.local.", 631), txtRecord(name, texts, otherTTL),
		addressRecord("printer.local.", netip.MustParseAddr("10.0.0.2")),
	}}
}

func TestPacketsAgreeWithAnotherParser(t *testing.T) {
	m := advert(awkwardName, `path=C:\dir\123`)
	m.extras = []record{nsecRecord("printer.local.", dns.TypeA, dns.TypeAAAA)}
	var theirs dns.Msg
	if err := theirs.Unpack(packed(t, m)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`PTR	B\195\188ro\ v1\.2\ \(2nd\\floor\)._ipp._tcp.local.`, "0 0 631 printer.local.",
		`"path=C:\\dir\\123"`, "10.0.0.2", "NSEC	printer.local. A AAAA"} {
		if !strings.Contains(theirs.String(), want) {
			t.Errorf("no %s in\n%s", want, &theirs)
		}
	}
	theirs.Compress = true
	packet, err := theirs.Pack()
	if err != nil {
		t.Fatal(err)
	}
	if back, _ := readMessage(packet); !reflect.DeepEqual(back, m) {
		t.Errorf("read back %+v, want %+v", back, m)
	}
}

func TestEveryByteSurvivesInALabel(t *testing.T) {
	for b := range 256 {
		label := string([]byte{'a', byte(b), '1', '2', '3', byte(b)})
		name := escape(label) + "." + ippName
		m, _ := readMessage(packed(t, message{questions: []question{{name: name}}}))
		if got := m.questions[0].name; got != name || instanceName(got) != label || typeOf(got) != "_ipp._tcp" {
			t.Errorf("byte %d: %q came back as %q", b, name, got)
		}
	}
}

func TestMalformedRecordsDoNotHideGoodOnes(t *testing.T) {
	good := advert("camera")
	m := good
	m.answers = slices.Concat([]record{
		{name: "printer.local.", kind: dns.TypeNSEC, data: "\xc0\xff\x00\x40"},
		{name: "printer.local.", kind: dns.TypeA, data: "\x01"},
		{name: "printer.local.", kind: dns.TypeSRV, data: "\x01"},
	}, good.answers)
	got, _ := readMessage(packed(t, m))
	if !slices.Equal(got.answers[1:], good.answers) {
		t.Errorf("read %+v", got.answers)
	}
	packet := packed(t, good)
	if got, _ := readMessage(packet[:len(packet)-1]); !slices.Equal(got.answers, good.answers[:3]) {
		t.Errorf("from a cut packet, read %+v", got.answers)
	}
}

func TestParseType(t *testing.T) {
	for text, want := range map[string]string{
		"_ipp._tcp": "_ipp._tcp ", " _IPP._TCP.local. ": "_ipp._tcp ", "_color._sub._ipp._tcp.local": "_ipp._tcp _color",
		"ipp": "", "_ipp": "", "_ipp._sctp": "", "_a b._tcp": "", "_" + strings.Repeat("a", 63) + "._tcp": "",
	} {
		serviceType, subtype, err := ParseType(text)
		if (err != nil) != (want == "") || (err == nil && serviceType+" "+subtype != want) {
			t.Errorf("ParseType(%q) = %q, %q, %v", text, serviceType, subtype, err)
		}
	}
}

// FuzzPacket checks that any packet can be read, written again, and given to both sets of rules.
func FuzzPacket(f *testing.F) {
	f.Add(packed(f, advert(awkwardName, "a=b", "flag")))
	f.Add(packed(f, advert("desk")))
	f.Add(packed(f, message{questions: []question{{ippName, dns.TypePTR, true}}, answers: advert("x").answers[:1]}))
	f.Add(packed(f, message{questions: []question{{name: deskName, kind: dns.TypeANY}}, authorities: advert("desk").answers[1:3]}))
	f.Add([]byte("\x00\x00\x84\x00\x00\x00\xff\xff\x00\x00\x00\x00\xc0\x0c"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		m, ok := readMessage(packet)
		if !ok || len(packet) > maxPacket {
			return
		}
		if again, _ := readMessage(packed(t, m)); !reflect.DeepEqual(again, m) {
			t.Fatalf("wrote %+v, read %+v", m, again)
		}
		b := newRig(t)
		browse := b.browse("_ipp._tcp")
		b.publish(desk)
		for range 2 { // while probing, and once established
			b.run(400 * time.Millisecond)
			b.hear(peer, m)
			b.hear(legacyPeer, m)
			b.run(time.Second)
			b.querier.view(b.now, browse)
		}
	})
}
