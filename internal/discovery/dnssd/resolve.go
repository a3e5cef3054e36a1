package dnssd

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/network"
)

// recordWait is how long an instance waits for its sender's TXT or address records. Some devices have none.
const recordWait = time.Second

// serviceWait is how long a device's instance waits for an SRV record. It covers three questions.
const serviceWait = 3 * time.Second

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
	chosen := make(map[string]string, len(spelled))
	for name, spelling := range spelled {
		if b.serviceType == "" {
			if serviceType, subtype, err := ParseType(name); err == nil && subtype == "" {
				found[name] = resolvedInstance{Instance: Instance{Type: serviceType}}
			}
		} else if s, ok := q.resolve(now, b, name); ok {
			s.Name, s.Type, s.leaving = instanceName(spelling), b.serviceType, leaving[name]
			if b.subtype != "" {
				s.Subtypes = []string{b.subtype}
			}
			// A dot in a label and a dot between labels spell one name, and the same one must win each time.
			if key := fold(escape(s.Name)); chosen[key] == "" || b.compareNames(name, chosen[key]) > 0 {
				found[key], chosen[key] = s, name
			}
		}
	}
	return found
}

// compareNames orders the folded names of instances, with those of b's own type last.
func (b *browse) compareNames(x, y string) int {
	switch xOwn, yOwn := typeOf(x) == b.serviceType, typeOf(y) == b.serviceType; {
	case xOwn == yOwn:
		return cmp.Compare(x, y)
	case xOwn:
		return 1
	}
	return -1
}

// complete reports whether all that b has heard of is resolved, and was multicast.
// An answer to a one-shot question is one packet, and may have left instances out.
func (q *querier) complete(now time.Time, b *browse) bool {
	for _, w := range q.links {
		if now.Before(w.restDue) {
			return false
		}
		for key, ptr := range w.sets[setKey{b.name, dns.TypePTR}] {
			if _, ok := q.resolve(now, b, key.target); !ok || !ptr.multicast {
				return false
			}
		}
	}
	return true
}

// An offer is what one sender on one link says of an instance.
type offer struct {
	srv *cached
	// text is the TXT record's data, and since is when it or the SRV record appeared.
	text  string
	since time.Time
	addrs []netip.Addr
}

// sameDevice reports whether nothing tells two senders apart, as with one device on two links.
func (o offer) sameDevice(other offer) bool {
	return o.srv.key() == other.srv.key() &&
		(o.text == other.text || slices.ContainsFunc(o.addrs, func(addr netip.Addr) bool { return slices.Contains(other.addrs, addr) }))
}

// resolve describes an instance from the records of one device. Of several with that
// name it takes the one that appeared or changed last, a choice that repeats do not alter.
func (q *querier) resolve(now time.Time, b *browse, name string) (s resolvedInstance, ok bool) {
	var offers []offer
	for _, w := range q.links {
		for _, srv := range w.offers(name) {
			if o, ok := q.offerOf(now, b, w, srv); ok {
				offers = append(offers, o)
			}
		}
	}
	if offers == nil {
		return q.resolveBare(b, name)
	}
	best := slices.MaxFunc(offers, func(a, b offer) int {
		return cmp.Or(cmp.Compare(min(len(a.addrs), 1), min(len(b.addrs), 1)), a.since.Compare(b.since),
			cmp.Compare(a.srv.rdata(), b.srv.rdata()), cmp.Compare(a.text, b.text), a.srv.sender.Compare(b.srv.sender))
	})
	s.Port, s.Host, s.Text = best.srv.port(), strings.TrimSuffix(best.srv.target, "."), record{data: best.text}.texts()
	for _, o := range offers {
		if o.sameDevice(best) {
			s.heard, s.Addrs = later(s.heard, o.srv.heard), append(s.Addrs, o.addrs...)
		}
	}
	if b.devices { // This host's own daemon is heard on its container bridges too.
		if wide := q.validOn(network.Interface{}, s.Addrs); slices.ContainsFunc(wide, netip.Addr.IsGlobalUnicast) {
			s.Addrs = wide
		}
	}
	collect.Sort(s.Addrs, netip.Addr.Compare)
	s.Addrs = slices.Compact(s.Addrs)
	return s, true
}

// resolveBare describes a device's instance that has no SRV record on any link: a name, and perhaps a TXT record.
func (q *querier) resolveBare(b *browse, name string) (s resolvedInstance, ok bool) {
	var text *cached
	for _, w := range q.links {
		ptr := w.pointer(b.name, name)
		if ptr == nil {
			continue
		}
		if ptr.described {
			return s, false
		}
		ok = ok || b.devices && ptr.bare
		for _, txt := range w.sets[setKey{name, dns.TypeTXT}] {
			if text == nil || cmp.Or(txt.first.Compare(text.first), cmp.Compare(txt.data, text.data)) > 0 {
				text = txt
			}
		}
	}
	if text != nil {
		s.Text = text.texts()
	}
	return s, ok
}

// offerOf gathers the records that go with srv, and reports whether there are enough.
func (q *querier) offerOf(now time.Time, b *browse, w *linkQuerier, srv *cached) (o offer, ok bool) {
	o = offer{srv: srv, since: srv.first}
	waited := !srv.expiring && now.Sub(srv.first) >= recordWait
	if txt := w.newest(setKey{fold(srv.name), dns.TypeTXT}, srv.sender); txt != nil {
		o.text, o.since = txt.data, later(o.since, txt.first)
	} else if !waited {
		return o, false
	}
	records, others := w.addresses(srv)
	// A sender with no address for the target speaks for another host, which gives its own.
	proxy := waited && !srv.located
	if records == nil && others != nil && proxy {
		host := slices.MaxFunc(others, func(a, b *cached) int { return cmp.Or(a.first.Compare(b.first), a.sender.Compare(b.sender)) }).sender
		records = slices.DeleteFunc(others, func(held *cached) bool { return held.sender != host })
	}
	for _, held := range records {
		o.addrs = append(o.addrs, w.Zoned(held.addr()))
	}
	if b.devices {
		o.addrs = q.validOn(w.Interface, o.addrs)
	}
	return o, records != nil || srv.target != "." && !isLocal(srv.target) || b.devices && proxy
}

// validOn drops the routable addresses that do not work on a link. Link-local ones work where they were heard.
func (q *querier) validOn(link network.Interface, addrs []netip.Addr) []netip.Addr {
	valid := network.ValidOn(link, slices.DeleteFunc(slices.Clone(addrs), netip.Addr.IsLinkLocalUnicast), q.local)
	return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return addr.IsGlobalUnicast() && !slices.Contains(valid, addr) })
}
