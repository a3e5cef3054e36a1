package dnssd

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// textWait is how long an instance waits for its TXT record. Some devices have none.
const textWait = time.Second

// A resolvedInstance has all its records, and says when its SRV record was last heard.
type resolvedInstance struct {
	Instance
	heard time.Time
	// leaving is set in the second between a goodbye and the removal.
	leaving bool
}

// view resolves what b has found on all links, keyed by folded name.
func (q *querier) view(now time.Time, b *browse) map[string]resolvedInstance {
	spelled, leaving := map[string]string{}, map[string]bool{}
	for _, w := range q.links {
		for key, ptr := range w.sets[setKey{b.name, dns.TypePTR}] {
			// Links that differ in letter case must not look like a change.
			spelled[key.target] = max(spelled[key.target], ptr.target)
			leaving[key.target] = leaving[key.target] || ptr.expiring
		}
	}
	found := make(map[string]resolvedInstance, len(spelled))
	for name, spelling := range spelled {
		if b.serviceType == "" {
			if serviceType, subtype, err := ParseType(name); err == nil && subtype == "" {
				found[name] = resolvedInstance{Instance: Instance{Type: serviceType}}
			}
		} else if s, ok := q.resolve(now, name); ok {
			s.Name, s.Type, s.leaving = firstLabel(spelling), b.serviceType, leaving[name]
			if b.subtype != "" {
				s.Subtypes = []string{b.subtype}
			}
			found[name] = s
		}
	}
	return found
}

// complete reports whether all that b has heard of is resolved, and was multicast.
// An answer to a one-shot question is one packet, and may have left instances out.
func (q *querier) complete(now time.Time, b *browse) bool {
	for _, w := range q.links {
		if now.Before(w.restDue) {
			return false
		}
		for key, ptr := range w.sets[setKey{b.name, dns.TypePTR}] {
			if _, ok := q.resolve(now, key.target); !ok || !ptr.multicast {
				return false
			}
		}
	}
	return true
}

func (q *querier) resolve(now time.Time, name string) (s resolvedInstance, ok bool) {
	srv, heard := q.latest(setKey{name, dns.TypeSRV})
	txt, _ := q.latest(setKey{name, dns.TypeTXT})
	if srv == nil || (txt == nil && (srv.expiring || now.Sub(srv.first) < textWait)) {
		return s, false
	}
	s.heard, s.Port, s.Host = heard, srv.port(), strings.TrimSuffix(srv.target, ".")
	if txt != nil {
		s.Text = txt.texts()
	}
	for _, w := range q.links {
		for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
			for _, held := range w.sets[setKey{fold(srv.target), kind}] {
				s.Addrs = append(s.Addrs, w.Zoned(held.addr()))
			}
		}
	}
	slices.SortFunc(s.Addrs, netip.Addr.Compare)
	s.Addrs = slices.Compact(s.Addrs)
	return s, len(s.Addrs) > 0 || (s.Host != "" && !isLocal(srv.target))
}

// latest picks among the links' SRV or TXT records the one that appeared last,
// a choice that repeats do not alter. It also says when any was last heard.
func (q *querier) latest(key setKey) (best *cached, heard time.Time) {
	for _, w := range q.links {
		held := w.newest(key)
		if held == nil {
			continue
		}
		heard = later(heard, held.heard)
		if best == nil || cmp.Or(held.first.Compare(best.first), cmp.Compare(held.rdata(), best.rdata())) > 0 {
			best = held
		}
	}
	return best, heard
}
