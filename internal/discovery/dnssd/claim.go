package dnssd

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/mdns"
	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/network"
)

// formerKept is how many replaced records of a claim are still known for our own.
const formerKept = 8

// A claim is one service on one link. Each link has its own addresses, probes and announcements.
type claim struct {
	// records is empty if the service has no address that works on the link.
	records []record
	// current is cleared when the service or the host's interfaces change.
	current bool
	// former holds replaced records, whose late echoes are no conflict.
	former []recordKey

	probing bool
	// sent counts the probes or the announcements so far, and due is the time of the next.
	sent int
	due  time.Time
}

func (c *claim) all(kind uint16) (records []record) {
	for _, r := range c.records {
		if r.kind == kind {
			records = append(records, r)
		}
	}
	return records
}

// proposal lists the records that a probe carries, in the order of a tie-break.
func (c *claim) proposal() []record { return append(c.all(dns.TypeTXT), c.all(dns.TypeSRV)...) }

func (c *claim) said(key recordKey) bool {
	return slices.Contains(c.former, key) || slices.ContainsFunc(c.records, func(r record) bool { return r.kind == key.kind && r.key() == key })
}

// revise brings the claim of s on z up to date. A link on which nothing changes hears nothing.
func (r *responder) revise(now time.Time, z *zone, s *service) {
	c := z.claims[s]
	if c == nil {
		c = &claim{}
		z.claims[s] = c
	}
	if c.current {
		return
	}
	was, proposed := c.records, c.proposal()
	c.records, c.current = r.recordsOn(z.link, s), true
	if slices.Equal(was, c.records) {
		return
	}
	for _, rec := range proposed {
		c.former = append(c.former, rec.key())
	}
	c.former = c.former[max(0, len(c.former)-formerKept):]
	switch {
	case c.records == nil:
		c.probing, c.due = false, time.Time{}
	case was == nil || c.probing || proposed[0].name != s.fullName():
		r.start(now, s, c)
	default:
		c.sent, c.due = 0, now
	}
}

// recordsOn returns what is said of s on a link, or nothing if it cannot be reached there.
func (r *responder) recordsOn(l link, s *service) []record {
	host, addrs := s.Host+".", []netip.Addr(nil)
	switch {
	case len(s.Addrs) > 0:
		addrs = slices.DeleteFunc(network.ValidOn(l.Interface, s.Addrs, r.local), l.unsuited)
		// The name follows from the addresses alone, so all who claim it say the same.
		sum := sha256.Sum256(fmt.Append(nil, addrs))
		host = hostLabel(cmp.Or(s.Host, r.hostname), fmt.Sprintf("%x", sum[:6])) + localSuffix
	case s.Host == "":
		for _, prefix := range l.Addrs[:min(len(l.Addrs), MaxAddrs)] {
			addrs = append(addrs, prefix.Addr())
		}
		host, addrs = hostLabel(r.hostname, r.tag)+localSuffix, slices.DeleteFunc(addrs, l.unsuited)
	default:
		return s.records(host, nil)
	}
	if len(addrs) == 0 {
		return nil
	}
	return s.records(host, addrs)
}

// records has hashicorp/mdns build the records of s, and adds what that leaves out:
// subtypes, cache-flush bits and the lifetimes of RFC 6762 §10. Its input has been checked.
func (s *service) records(host string, addrs []netip.Addr) []record {
	// The constructor refuses port 0, and would look up a host with no address, so both are set after it.
	built, err := mdns.NewMDNSService(escape(s.label), s.Type, "local.", host, 1, []net.IP{net.IPv4zero}, nil)
	if err != nil {
		return nil
	}
	built.Port, built.IPs = int(s.Port), nil
	for _, addr := range addrs {
		built.IPs = append(built.IPs, addr.AsSlice())
	}
	for _, text := range s.Text {
		built.TXT = append(built.TXT, strings.ReplaceAll(text, `\`, `\\`)) // package dns reads escapes
	}
	if built.TXT == nil {
		built.TXT = []string{""} // RFC 6763 §6.1 forbids empty rdata.
	}
	var all dns.Msg
	for _, name := range []string{browseName(s.Type, ""), typesName} {
		all.Answer = append(all.Answer, built.Records(dns.Question{Name: name, Qtype: dns.TypePTR})...)
	}
	for _, rr := range all.Answer {
		if srv, ok := rr.(*dns.SRV); ok {
			srv.Priority, srv.Weight = 0, 0 // RFC 6763 §5
		}
	}
	packet, err := all.Pack()
	if err != nil {
		return nil
	}
	m, _ := readMessage(packet)
	for i := range m.answers {
		r := &m.answers[i]
		switch r.unique = r.kind != dns.TypePTR; {
		case r.name == typesName:
			r.ttl = otherTTL
		case r.kind == dns.TypePTR || r.kind == dns.TypeTXT:
			r.ttl = s.ttl()
		default:
			r.ttl = hostTTL
		}
	}
	for _, subtype := range s.Subtypes {
		m.answers = append(m.answers, ptrRecord(browseName(s.Type, subtype), s.fullName(), s.ttl()))
	}
	return m.answers
}
