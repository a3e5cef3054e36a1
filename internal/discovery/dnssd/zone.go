package dnssd

import (
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
)

// An answerSet is what a responder sends as one: a shared record, or all the
// unique records of a name and kind, since part of those would flush the rest.
type answerSet struct {
	records []record
	// extras are what the asker will want next (RFC 6763 §12).
	extras []*answerSet
	// live is false while the answer set's name is being probed.
	live bool

	sent time.Time // last multicast
	due  time.Time // next multicast, or zero
	// asker is the only host that waits for it, whose further known answers may call it off.
	asker netip.Addr
}

func answerKey(r record) recordKey {
	if r.unique {
		return recordKey{setKey: r.set()}
	}
	return r.key()
}

// knownBy reports whether known holds all of e with at least the given share of its lifetime.
func (e *answerSet) knownBy(known map[recordKey]time.Duration, share float64) bool {
	return !slices.ContainsFunc(e.records, func(r record) bool {
		return known[r.key()] < time.Duration(float64(r.ttl)*share)
	})
}

func lifetimes(records []record) map[recordKey]time.Duration {
	known := make(map[recordKey]time.Duration, len(records))
	for _, r := range records {
		known[r.key()] = r.ttl
	}
	return known
}

// A zone is what a responder says on one link.
type zone struct {
	link
	claims     map[*service]*claim
	answerSets map[recordKey]*answerSet
	byName     map[string][]*answerSet
	// announced holds each service's answer sets, in the order of its announcement.
	announced map[*service][]*answerSet
	pending   []*answerSet
}

// rebuild fills the zone from services. Answer sets that stay keep their timers,
// and the records that caches should drop come back as goodbyes.
func (z *zone) rebuild(services []*service) (goodbyes []record) {
	old := z.answerSets
	z.answerSets, z.byName, z.announced = map[recordKey]*answerSet{}, map[string][]*answerSet{}, map[*service][]*answerSet{}
	for _, s := range services {
		z.addService(s, old)
	}
	z.cancel(func(e *answerSet) bool { return !e.live || z.answerSets[answerKey(e.records[0])] != e })
	for key, e := range old {
		successor := z.answerSets[key]
		if successor == e || key.kind == dns.TypeNSEC {
			continue
		}
		for _, r := range e.records {
			// A new SRV or TXT record flushes the old one, and a goodbye would look like a removal.
			if !e.sent.IsZero() && (successor == nil || (r.isAddress() && !slices.Contains(successor.records, r))) {
				goodbyes = append(goodbyes, r)
			}
		}
	}
	return goodbyes
}

func (z *zone) addService(s *service, old map[recordKey]*answerSet) {
	c := z.claims[s]
	if c.records == nil {
		return
	}
	put := func(records []record, extras ...*answerSet) *answerSet {
		key := answerKey(records[0])
		e := z.answerSets[key]
		if e == nil {
			if e = old[key]; e == nil || !slices.Equal(e.records, records) {
				e = &answerSet{records: records}
			}
			e.live, e.extras = false, extras
			z.answerSets[key] = e
			z.byName[key.name] = append(z.byName[key.name], e)
		}
		e.live = e.live || !c.probing
		return e
	}
	one := func(r record, extras ...*answerSet) *answerSet { return put([]record{r}, extras...) }

	var located []*answerSet
	var kinds []uint16
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		if records := c.all(kind); len(records) > 0 {
			located, kinds = append(located, put(records)), append(kinds, kind)
		}
	}
	if len(located) == 2 {
		located[0].extras, located[1].extras = located[1:], located[:1]
	}
	srv := c.all(dns.TypeSRV)[0]
	if located != nil {
		one(nsecRecord(srv.target, kinds...))
	}
	details := append([]*answerSet{one(srv, located...), put(c.all(dns.TypeTXT))}, located...)
	one(nsecRecord(srv.name, dns.TypeTXT, dns.TypeSRV))
	var pointers, listing []*answerSet
	for _, ptr := range c.all(dns.TypePTR) {
		if ptr.name == typesName {
			listing = append(listing, one(ptr))
		} else {
			pointers = append(pointers, one(ptr, details...))
		}
	}
	z.announced[s] = slices.Concat(pointers, details, listing)
}

// disown drops an instance name without a goodbye, since it is another host's.
func (z *zone) disown(name string) {
	for key, e := range z.answerSets {
		if key.name == name || key.target == name {
			e.sent = time.Time{}
		}
	}
}

// match lists the answer sets that answer q. For a name of ours that lacks the
// kind, the answer is the NSEC record that says so.
func (z *zone) match(q question) []*answerSet {
	var found, denial []*answerSet
	for _, e := range z.byName[fold(q.name)] {
		switch kind := e.records[0].kind; {
		case !e.live:
		case kind == dns.TypeNSEC:
			denial = []*answerSet{e}
		case kind == q.kind || q.kind == dns.TypeANY:
			found = append(found, e)
		}
	}
	if found == nil {
		return denial
	}
	return found
}
