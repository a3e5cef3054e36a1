package dnsapi

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/lookup"
)

// maxText is the most that one TXT string holds.
const maxText = 255

// A section collects records without repeats.
type section struct {
	records []dns.RR
	seen    map[string]bool
}

// add adds a record that data tells apart from the others of its name.
func (s *section) add(data string, record dns.RR) {
	key := record.Header().Name + " " + data
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	if !s.seen[key] {
		s.seen[key] = true
		s.records = append(s.records, record)
	}
}

func (s *section) addAddress(name string, t target) {
	if t.addr.Is4() {
		s.add(t.addr.String(), &dns.A{Hdr: header(name, dns.TypeA), A: t.addr.AsSlice()})
	} else {
		s.add(t.addr.String(), &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: t.addr.AsSlice()})
	}
}

// describe adds an item's records of the question's type to answer, and the
// addresses of their targets to extra. It reports whether the item has any.
func describe(answer, extra *section, q dns.Question, item lookup.Item, targets []target) (found bool) {
	wants := func(recordType uint16) bool { return q.Qtype == recordType || q.Qtype == dns.TypeANY }
	for _, t := range targets {
		if t.addr.Is4() && wants(dns.TypeA) || t.addr.Is6() && wants(dns.TypeAAAA) {
			answer.addAddress(q.Name, t)
			found = true
		}
		if wants(dns.TypeSRV) {
			host := t.host
			if host == "" {
				host = fmt.Sprintf("%d.%s.%s", t.port, item.ID, origin)
				extra.addAddress(host, t)
			}
			answer.add(fmt.Sprint(host, t.port), &dns.SRV{Hdr: header(q.Name, dns.TypeSRV), Priority: 1, Weight: 1, Port: t.port, Target: host})
			found = true
		}
	}
	if wants(dns.TypeTXT) {
		answer.add(item.ID.String(), &dns.TXT{Hdr: header(q.Name, dns.TypeTXT), Txt: textOf(item)})
		found = true
	}
	return found
}

// aliasOf returns, at random, a host name that answers a question for addresses, if the items have only host names.
func aliasOf(q dns.Question, items listing, from asker) (host string) {
	if q.Qtype != dns.TypeA && q.Qtype != dns.TypeAAAA && q.Qtype != dns.TypeCNAME {
		return ""
	}
	seen := 0
	for _, targets := range items {
		for _, t := range from.choose(targets) {
			if t.host == "" {
				return ""
			}
			if strings.EqualFold(t.host, q.Name) {
				continue
			}
			if seen++; rand.N(seen) == 0 { // Each has the same chance.
				host = t.host
			}
		}
	}
	return host
}

// describeApex adds the records of the zone's own name. That is also the name of its
// server, so that no item can have it, and its address is the one that was asked.
func describeApex(answer, extra *section, q dns.Question, server netip.Addr) {
	wants := func(recordType uint16) bool { return q.Qtype == recordType || q.Qtype == dns.TypeANY }
	if wants(dns.TypeSOA) {
		answer.add("SOA", authority())
	}
	if wants(dns.TypeNS) {
		answer.add("NS", &dns.NS{Hdr: header(q.Name, dns.TypeNS), Ns: origin})
	}
	switch self := (target{addr: server.Unmap()}); {
	case !server.IsValid() || server.Zone() != "":
	case self.addr.Is4() && wants(dns.TypeA) || self.addr.Is6() && wants(dns.TypeAAAA):
		answer.addAddress(q.Name, self)
	case wants(dns.TypeNS):
		extra.addAddress(origin, self)
	}
}

// textOf spells an item's attributes as "djinn register" takes them.
func textOf(item lookup.Item) (text []string) {
	add := func(key, value string) {
		if pair := key + "=" + value; len(pair) <= maxText {
			text = append(text, strings.ReplaceAll(pair, `\`, `\\`)) // package dns reads escapes
		}
	}
	add("id", item.ID.String())
	add("name", item.Name)
	for _, attribute := range item.Attributes {
		for field, value := range attribute.Fields() {
			// Devices often have an id or a name of their own, which must not pass for the item's.
			if attribute.Type() != "Attr" || strings.EqualFold(field, "id") || strings.EqualFold(field, "name") {
				field = attribute.Type() + "." + field
			}
			add(field, value.String())
		}
	}
	return text
}

func header(name string, recordType uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: recordType, Class: dns.ClassINET}
}

// authority has no lifetime, so that no resolver remembers that a service was missing (RFC 2308).
func authority() dns.RR {
	return &dns.SOA{Hdr: header(origin, dns.TypeSOA), Ns: origin, Mbox: "nobody.invalid.", Serial: 1, Refresh: 3600, Retry: 600, Expire: 86400}
}
