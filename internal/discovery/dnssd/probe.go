package dnssd

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// advanceProbes returns the services to probe for, and confirms those that nobody contested.
func (r *responder) advanceProbes(now time.Time) (probes []*service) {
	r.nextProbe = time.Time{}
	for _, s := range r.services {
		if !s.probing {
			continue
		}
		if s.sent == probeCount {
			s.probing, s.sent, s.due, r.stale = false, 0, now, true
			continue
		}
		r.nextProbe = now.Add(probeGap)
		if reached(now, s.due) {
			s.sent++
			probes = append(probes, s)
		}
	}
	return probes
}

func (z *zone) probe(services []*service) []datagram {
	packets := z.splitter(false)
	for _, s := range services {
		if z.announced[s] == nil {
			continue
		}
		srv, txt := s.srv(), s.txt()
		srv.unique, txt.unique = false, false
		// The group's socket hears no unicast, so the question asks for none.
		packets.add(message{questions: []question{{name: srv.name, kind: dns.TypeANY}}, authorities: []record{srv, txt}})
	}
	return z.datagrams(z.group(), packets.packets)
}

// findConflicts looks for other hosts that answer under our names (RFC 6762 §9).
func (r *responder) findConflicts(now time.Time, records []record) {
	for _, rec := range records {
		name := fold(rec.name)
		s := r.byName[name]
		if s == nil || rec.ttl == 0 || (rec.kind != dns.TypeSRV && rec.kind != dns.TypeTXT) || s.said(rec) || s.hasTwinIn(records) {
			continue
		}
		if s.probing {
			if s.sent == 0 {
				continue // It answers no probe of ours, so it may be stale.
			}
			from := s.label
			for _, z := range r.zones {
				z.disown(name)
			}
			delete(r.byName, name)
			s.nextLabel()
			r.claimName(s)
			r.renamed(from, s.label)
		}
		r.probeFrom(now, s, now.Add(r.noteConflict(now)))
	}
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
func (r *responder) breakTies(now time.Time, proposed []record) {
	rivals := map[*service][]record{}
	for _, rec := range proposed {
		if s := r.byName[fold(rec.name)]; s != nil && s.probing {
			rivals[s] = append(rivals[s], rec)
		}
	}
	order := func(a, b record) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.rdata(), b.rdata()))
	}
	for s, theirs := range rivals {
		slices.SortFunc(theirs, order)
		foreign := slices.ContainsFunc(theirs, func(rec record) bool { return !s.said(rec) })
		if foreign && !s.hasTwinIn(theirs) && slices.CompareFunc([]record{s.txt(), s.srv()}, theirs, order) < 0 {
			r.probeFrom(now, s, later(s.due, now.Add(tieBreakWait)))
		}
	}
}
