package dnssd

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/collect"
)

// advanceProbes returns the probes that are due, and confirms the claims that nobody contested.
func (r *responder) advanceProbes(now time.Time) (out []datagram) {
	r.nextProbe = time.Time{}
	for _, z := range r.zones {
		packets := z.splitter(false)
		for _, s := range r.services {
			c := z.claims[s]
			if !c.probing {
				continue
			}
			if c.sent == probeCount {
				c.probing, c.sent, c.due, r.stale = false, 0, now, true
				continue
			}
			if r.nextProbe = now.Add(probeGap); reached(now, c.due) {
				c.sent++
				packets.add(c.probe())
			}
		}
		out = append(out, z.datagrams(z.group(), packets.packets)...)
	}
	return out
}

func (c *claim) probe() message {
	proposed := c.proposal()
	for i := range proposed {
		proposed[i].unique = false
	}
	// The group's socket hears no unicast, so the question asks for none.
	return message{questions: []question{{name: proposed[0].name, kind: dns.TypeANY}}, authorities: proposed}
}

// said reports whether rec is ours on any link, since two of them may lead to one LAN.
func (r *responder) said(s *service, rec record) bool {
	key := rec.key()
	for c := range r.claims(s) {
		if c.said(key) {
			return true
		}
	}
	return false
}

// findConflicts looks for other hosts on z that answer under our names (RFC 6762 §9).
func (r *responder) findConflicts(now time.Time, z *zone, records []record) {
	for _, rec := range records {
		s := r.byName[fold(rec.name)]
		c := z.claims[s]
		if c == nil || c.records == nil || rec.ttl == 0 || (rec.kind != dns.TypeSRV && rec.kind != dns.TypeTXT) ||
			r.said(s, rec) || s.hasTwinIn(records) {
			continue
		}
		if c.probing && c.sent == 0 {
			continue // It answers no probe of ours, so it may be stale.
		}
		if s.notBefore = now.Add(r.noteConflict(now)); c.probing {
			r.rename(s, z)
		}
		r.probeFrom(now, c, s.notBefore)
	}
}

// rename gives up the name of s, which a host on lost has. Other interfaces get a goodbye for it.
func (r *responder) rename(s *service, lost *zone) {
	from, name := s.label, fold(s.fullName())
	for _, z := range r.zones {
		if z.Index == lost.Index {
			z.disown(name)
		}
	}
	delete(r.byName, name)
	s.nextLabel()
	r.claimName(s)
	r.outdate(s)
	r.renamed(from, s.label)
}

// noteConflict returns how long to wait before probing again.
func (r *responder) noteConflict(now time.Time) time.Duration {
	if n := len(r.conflicts); n > 0 && now.Sub(r.conflicts[n-1]) > conflictWindow {
		r.conflicts = nil
	}
	if r.conflicts = append(r.conflicts, now); len(r.conflicts) < conflictBurst {
		return 0
	}
	r.conflicts = r.conflicts[len(r.conflicts)-conflictBurst:]
	return conflictWait
}

// breakTies yields to a host that probes for one of our unconfirmed names with
// records that sort later (RFC 6762 §8.2).
func (r *responder) breakTies(now time.Time, z *zone, proposed []record) {
	rivals := map[*service][]record{}
	for _, rec := range proposed {
		if s := r.byName[fold(rec.name)]; s != nil && z.claims[s].probing {
			rivals[s] = append(rivals[s], rec)
		}
	}
	order := func(a, b record) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.rdata(), b.rdata()))
	}
	for s, theirs := range rivals {
		collect.Sort(theirs, order)
		foreign := slices.ContainsFunc(theirs, func(rec record) bool { return !r.said(s, rec) })
		if c := z.claims[s]; foreign && !s.hasTwinIn(theirs) && slices.CompareFunc(c.proposal(), theirs, order) < 0 {
			r.probeFrom(now, c, later(c.due, now.Add(tieBreakWait)))
		}
	}
}
