package dnsapi

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

var (
	lan       = []network.Interface{{Name: "eth0", Addrs: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24"), netip.MustParsePrefix("fd00::1/64")}}}
	neighbour = locate(netip.MustParseAddr("10.0.0.9"), lan)
)

func longLease(uuid.UUID) time.Duration { return time.Hour }

func item(serviceType, name string, addrs ...string) lookup.Item {
	it := lookup.Item{ID: uuid.New(), Types: []string{serviceType}, Name: name}
	for _, addr := range addrs {
		it.Endpoints = append(it.Endpoints, lookup.Endpoint{Protocol: "tcp", Addr: addr})
	}
	return it
}

func zoneOf(items ...lookup.Item) *zone {
	z := newZone(func(string) bool { return true })
	for _, it := range items {
		z.put(it)
	}
	return z
}

func question(name string, recordType uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(name, recordType)
}

func pack(t testing.TB, message *dns.Msg) []byte {
	t.Helper()
	packet, err := message.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packet
}

func exchange(t *testing.T, z *zone, r request) (reply *dns.Msg, size int) {
	t.Helper()
	packet, reply := z.respond(r, longLease), new(dns.Msg)
	if err := reply.Unpack(packet); err != nil {
		t.Fatal(err)
	}
	return reply, len(packet)
}

// summary gives the code of a reply, and the data of its answers.
func summary(reply *dns.Msg) string {
	var data []string
	for _, record := range reply.Answer {
		data = append(data, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	slices.Sort(data)
	return strings.TrimSpace(dns.RcodeToString[reply.Rcode] + " " + strings.Join(data, ", "))
}

func TestNames(t *testing.T) {
	laser := item("printer/laser", "Büro 2", "10.0.0.5:631")
	z := zoneOf(laser,
		item("Printer", "HP LaserJet (2nd floor)", "10.0.0.6:631"), item("_ipp._tcp", "Lobby", "10.0.0.7:631"),
		item("psu", "rack 1.2", "10.0.0.8:1"), item("lamp", "照明", "10.0.0.10:1"), item("fan", "💨", "10.0.0.11:1"),
		item("fan", strings.Repeat("x", 200), "10.0.0.12:1"))
	for name, want := range map[string]string{
		"printer.djinn.":                         "NOERROR 10.0.0.5, 10.0.0.6",
		"pRiNtEr.DJinN.":                         "NOERROR 10.0.0.5, 10.0.0.6",
		"printer/laser.djinn.":                   "NOERROR 10.0.0.5",
		"buro-2.printer-laser.djinn.":            "NOERROR 10.0.0.5",
		`BÜRO\ 2.printer.djinn.`:                 "NOERROR 10.0.0.5",
		"bu\u0308ro-2.printer.djinn.":            "NOERROR 10.0.0.5",
		"XN--bro-2-kva.printer.djinn.":           "NOERROR 10.0.0.5",
		"hp-laserjet-2nd-floor.printer.djinn.":   "NOERROR 10.0.0.6",
		"HP LaserJet (2nd floor).printer.djinn.": "NOERROR 10.0.0.6",
		"_ipp._tcp.djinn.":                       "NOERROR 10.0.0.7",
		"lobby._ipp._tcp.djinn.":                 "NOERROR 10.0.0.7",
		"rack-1.2.psu.djinn.":                    "NOERROR 10.0.0.8",
		`rack\ 1\.2.psu.djinn.`:                  "NOERROR 10.0.0.8",
		"照明.lamp.djinn.":                         "NOERROR 10.0.0.10",
		"fan.djinn.":                             "NOERROR 10.0.0.11, 10.0.0.12",
		laser.ID.String() + ".djinn.":            "NOERROR 10.0.0.5",
		"631." + laser.ID.String() + ".djinn.":   "NOERROR 10.0.0.5",
		"632." + laser.ID.String() + ".djinn.":   "NXDOMAIN",
		"_tcp.djinn.":                            "NOERROR",
		"2.psu.djinn.":                           "NOERROR",
		"djinn.":                                 "NOERROR",
		"laser.djinn.":                           "NXDOMAIN",
		"lobby.printer.djinn.":                   "NXDOMAIN",
		"*.printer.djinn.":                       "NXDOMAIN",
		"-.djinn.":                               "NXDOMAIN",
		"example.com.":                           "REFUSED",
		`printer\.djinn.`:                        "REFUSED",
		".":                                      "REFUSED",
	} {
		query := question(name, dns.TypeA)
		reply, _ := exchange(t, z, request{packet: pack(t, query), from: neighbour})
		if got := summary(reply); got != want {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
		ours := want != "REFUSED"
		if reply.RecursionAvailable || reply.Authoritative != ours || (len(reply.Ns) == 1) != (ours && len(reply.Answer) == 0) {
			t.Errorf("%s: wrong flags or authority in\n%s", name, reply)
		}
		if name == "pRiNtEr.DJinN." && (reply.Question[0].Name != name || reply.Answer[0].Header().Name != name) {
			t.Errorf("the letter case of %s is lost in\n%s", name, reply)
		}
	}
}

func TestRecords(t *testing.T) {
	it := item("web", `a\b "c"`, "10.0.0.5:80", "[fd00::5]:80", "[fe80::5]:80", "10.0.0.6:443", "www.example.com:8080")
	it.Attributes = append(tuple.Of(lookup.Location{Room: "201"}), tuple.Must("Attr", tuple.Fields{"ppm": 30, "long": strings.Repeat("x", 251)}))
	z := zoneOf(it, item("bare", "no endpoints"))
	for _, c := range []struct {
		name       string
		recordType uint16
		want       string
	}{
		{"web.djinn.", dns.TypeAAAA, "NOERROR fd00::5"},
		{"web.djinn.", dns.TypeSRV, "NOERROR 1 1 443 443.ID.djinn., 1 1 80 80.ID.djinn., 1 1 8080 www.example.com."},
		{"web.djinn.", dns.TypeTXT, `NOERROR "id=ID" "name=a\\b \"c\"" "Location.room=201" "ppm=30"`},
		{"443." + it.ID.String() + ".djinn.", dns.TypeA, "NOERROR 10.0.0.6"},
		{"web.djinn.", dns.TypeMX, "NOERROR"},
		{"bare.djinn.", dns.TypeSRV, "NOERROR"},
		{"djinn.", dns.TypeSOA, "NOERROR djinn. nobody.invalid. 1 3600 600 86400 0"},
		{"djinn.", dns.TypeAXFR, "REFUSED"},
	} {
		reply, _ := exchange(t, z, request{packet: pack(t, question(c.name, c.recordType)), from: neighbour})
		if got := strings.ReplaceAll(summary(reply), it.ID.String(), "ID"); got != c.want {
			t.Errorf("%s %s: %s, want %s", c.name, dns.TypeToString[c.recordType], got, c.want)
		}
		if c.name == "web.djinn." && c.recordType == dns.TypeSRV && len(reply.Extra) != 3 {
			t.Errorf("the targets' addresses are %v", reply.Extra)
		}
	}
}

func TestAddressesSuitTheAsker(t *testing.T) {
	z := zoneOf(item("local", "", "127.0.0.1:1", "localhost:1", "0.0.0.0:1", "[::ffff:127.0.0.1]:1"),
		item("both", "", "127.0.0.1:1", "10.0.0.5:1", "172.17.0.1:1"))
	for _, c := range []struct{ from, name, want string }{
		{"127.0.0.1", "local", "NOERROR 127.0.0.1"},
		{"10.0.0.1", "local", "NOERROR 127.0.0.1"},
		{"10.0.0.9", "local", "NOERROR"},
		{"192.0.2.1", "local", "NOERROR"},
		{"127.0.0.1", "both", "NOERROR 10.0.0.5"},
		{"::ffff:10.0.0.9", "both", "NOERROR 10.0.0.5"},
	} {
		from := locate(netip.MustParseAddr(c.from), lan)
		reply, _ := exchange(t, z, request{packet: pack(t, question(c.name+".djinn.", dns.TypeA)), from: from, stream: true})
		if got := summary(reply); got != c.want {
			t.Errorf("%s asks for %s: %s, want %s", c.from, c.name, got, c.want)
		}
	}
}

func TestTheFormsThatResolversAskFor(t *testing.T) {
	ldap, web := item("ldap/replica", "dc 1", "10.0.0.5:389"), item("acme.web", "", "10.0.0.6:8000")
	ldap.Endpoints = append(ldap.Endpoints, lookup.Endpoint{Protocol: "udp", Addr: "10.0.0.5:390"})
	web.Endpoints = append(web.Endpoints, lookup.Endpoint{Protocol: "https", Addr: "10.0.0.6:443"})
	z := zoneOf(ldap, web, item("_sip._udp", "", "10.0.0.7:5060"), item("nas", "", "nas.example.org:445"),
		item("mixed", "", "nas.example.org:1"), item("mixed", "", "10.0.0.8:1"))
	for ask, want := range map[string]string{
		"_ldap._tcp SRV":           "NOERROR 1 1 389 389.ID.djinn.",
		"_LDAP._UDP SRV":           "NOERROR 1 1 390 390.ID.djinn.",
		"_ldap-replica._tcp SRV":   "NOERROR 1 1 389 389.ID.djinn.",
		"dc-1._ldap._tcp A":        "NOERROR 10.0.0.5",
		"_acme-web._tcp SRV":       "NOERROR 1 1 443 443.ID.djinn., 1 1 8000 8000.ID.djinn.",
		"_acme-web._udp SRV":       "NXDOMAIN",
		"_sip._udp A":              "NOERROR 10.0.0.7",
		"_https._tcp.acme.web SRV": "NOERROR 1 1 443 443.ID.djinn.",
		"_http._tcp.acme.web SRV":  "NOERROR 1 1 8000 8000.ID.djinn.",
		"_http._udp.acme.web SRV":  "NXDOMAIN",
		"_tcp.acme.web A":          "NOERROR",
		"_tcp.nothing A":           "NXDOMAIN",
		"nas A":                    "NOERROR nas.example.org.",
		"nas SRV":                  "NOERROR 1 1 445 nas.example.org.",
		"mixed A":                  "NOERROR 10.0.0.8",
		"mixed AAAA":               "NOERROR",
		" NS":                      "NOERROR djinn.",
		" A":                       "NOERROR 10.0.0.1",
		" AAAA":                    "NOERROR",
	} {
		name, kind, _ := strings.Cut(ask, " ")
		query := question(strings.TrimPrefix(name+".djinn.", "."), dns.StringToType[kind])
		reply, _ := exchange(t, z, request{packet: pack(t, query), from: neighbour, to: netip.MustParseAddr("10.0.0.1")})
		if got := strings.NewReplacer(ldap.ID.String(), "ID", web.ID.String(), "ID").Replace(summary(reply)); got != want {
			t.Errorf("%s: %s, want %s", ask, got, want)
		}
		if kind == "NS" && len(reply.Extra) != 1 {
			t.Errorf("the server's address is %v", reply.Extra)
		}
	}
}

func TestAddressesSuitTheAskersLink(t *testing.T) {
	prefixes := func(texts ...string) (all []netip.Prefix) {
		for _, text := range texts {
			all = append(all, netip.MustParsePrefix(text))
		}
		return all
	}
	ifaces := []network.Interface{
		{Name: "eth0", Addrs: prefixes("10.0.0.1/24", "fe80::1/64")}, {Name: "eth1", Addrs: prefixes("fd01::1/64", "fe80::2/64")},
		{Name: "docker0", Addrs: prefixes("172.17.0.1/16", "fe80::3/64")},
	}
	z := zoneOf(item("here", "", "10.0.0.1:1", "[fd01::1]:1", "172.17.0.1:1"), item("there", "", "10.0.0.5:1", "172.17.0.1:1"))
	for _, c := range []struct{ from, name, want string }{
		{"fe80::9%eth0", "here", "NOERROR 10.0.0.1"},
		{"fd01::9", "here", "NOERROR fd01::1"},
		{"127.0.0.1", "here", "NOERROR 10.0.0.1, fd01::1"},
		{"192.0.2.1", "here", "NOERROR 10.0.0.1, fd01::1"},
		{"172.17.0.2", "here", "NOERROR 172.17.0.1"},
		{"172.17.0.2", "there", "NOERROR 10.0.0.5"},
	} {
		query := pack(t, question(c.name+".djinn.", dns.TypeANY))
		reply, _ := exchange(t, z, request{packet: query, from: locate(netip.MustParseAddr(c.from), ifaces), stream: true})
		reply.Answer = slices.DeleteFunc(reply.Answer, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeSRV || rr.Header().Rrtype == dns.TypeTXT })
		if got := summary(reply); got != c.want {
			t.Errorf("%s asks for %s: %s, want %s", c.from, c.name, got, c.want)
		}
	}
}

func TestSizes(t *testing.T) {
	for _, c := range []struct {
		items, edns            int
		stream                 bool
		most, answers, targets int
	}{
		{items: 3, most: 512, answers: 3, targets: 3},
		{items: 7, most: 512, answers: 7},
		{items: 15, most: 512, answers: 7},
		{items: 15, edns: 100, most: 512, answers: 7},
		{items: 15, edns: 4096, most: 1232, answers: 15},
		{items: 300, edns: 4096, most: 1232, answers: 18},
		{items: 300, stream: true, most: 65535, answers: 300, targets: 300},
		{items: 5000, stream: true, most: 65535, answers: 1007},
	} {
		z := zoneOf()
		for i := range c.items {
			z.put(item("web", "", fmt.Sprintf("10.1.%d.%d:80", i/256, i%256)))
		}
		query, options := question("web.djinn.", dns.TypeSRV), 0
		if c.edns > 0 {
			query.SetEdns0(uint16(c.edns), false)
			options = 1
		}
		reply, size := exchange(t, z, request{packet: pack(t, query), from: neighbour, stream: c.stream})
		if size > c.most || len(reply.Answer) != c.answers || reply.Truncated != (c.answers < c.items) || len(reply.Extra) != c.targets+options {
			t.Errorf("%+v: %d bytes, %d answers, %d extra, truncated %v", c, size, len(reply.Answer), len(reply.Extra), reply.Truncated)
		}
	}
}

func TestOddQuestions(t *testing.T) {
	z := zoneOf(item("web", "", "10.0.0.5:80"))
	for want, changes := range map[int][]func(*dns.Msg){
		dns.RcodeNotImplemented: {func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }},
		dns.RcodeRefused:        {func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }},
		dns.RcodeBadVers:        {func(m *dns.Msg) { m.SetEdns0(512, false).IsEdns0().SetVersion(1) }},
		dns.RcodeFormatError: {
			func(m *dns.Msg) { m.Question = nil },
			func(m *dns.Msg) { m.Question = append(m.Question, m.Question...) },
			func(m *dns.Msg) { m.SetEdns0(512, false).SetEdns0(512, false) },
		},
	} {
		for _, change := range changes {
			query := question("web.djinn.", dns.TypeA)
			change(query)
			if reply, _ := exchange(t, z, request{packet: pack(t, query), from: neighbour}); reply.Rcode != want || len(reply.Answer) > 0 {
				t.Errorf("want code %d, got\n%s", want, reply)
			}
		}
	}
	answer := new(dns.Msg).SetReply(question("web.djinn.", dns.TypeA))
	if z.respond(request{packet: pack(t, answer), from: neighbour}, longLease) != nil {
		t.Error("an answer was answered")
	}
}

func TestNamesGoWithTheirLastItem(t *testing.T) {
	first, second := item("a.b/c", "x.y"), item("a.b", "x.y")
	z := zoneOf(first, second)
	first.Name = "z"
	z.put(first)
	z.remove(second.ID)
	if z.find("x.y.a.b") != nil || z.find("y.a.b") != nil || z.find("z.a.b") == nil {
		t.Errorf("after a change of name: %v", z.nodes)
	}
	if z.remove(first.ID); len(z.nodes)+len(z.services) > 0 {
		t.Errorf("left over: %v", z.nodes)
	}
}

func FuzzRespond(f *testing.F) {
	z := zoneOf(item("web", "a", "10.0.0.5:80"))
	f.Add(pack(f, question("a.web.djinn.", dns.TypeANY)))
	f.Add(pack(f, question("xn--a.djinn.", dns.TypeSRV).SetEdns0(4096, true)))
	f.Add([]byte{0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0xc0, 0, 0, 1, 0, 1})
	f.Fuzz(func(t *testing.T, packet []byte) {
		if reply := z.respond(request{packet: packet}, longLease); len(reply) > len(packet) {
			t.Errorf("an off-link sender of %d bytes got %d", len(packet), len(reply))
		}
		if reply := z.respond(request{packet: packet, from: neighbour}, longLease); len(reply) > maxDatagram {
			t.Errorf("a datagram of %d bytes", len(reply))
		}
	})
}

func TestAttributesDoNotPassForTheIDOrName(t *testing.T) {
	it := item("_googlecast._tcp", "tv")
	it.Attributes = []tuple.Tuple{tuple.Must("Attr", tuple.Fields{"Name": "den", "id": 4, "md": "cast"})}
	want := []string{"id=" + it.ID.String(), "name=tv", "Attr.Name=den", "Attr.id=4", "md=cast"}
	if got := textOf(it); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheFirstRecordIsSpread(t *testing.T) {
	for _, addrs := range [][2]string{{"10.0.0.1:80", "10.0.0.2:80"}, {"a.example:80", "b.example:80"}} {
		z, first := zoneOf(item("web", "a", addrs[0]), item("web", "b", addrs[1])), map[string]int{}
		for range 1000 {
			reply, _ := exchange(t, z, request{packet: pack(t, question("web.djinn.", dns.TypeA)), from: asker{local: true, onLink: true}})
			first[reply.Answer[0].String()]++
		}
		for record, n := range first {
			if n < 350 || n > 650 {
				t.Errorf("%s came first %d times in 1000", record, n)
			}
		}
	}
}
