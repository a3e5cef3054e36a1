package dnssd

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/network"
)

// The timers of probing and announcing (RFC 6762 §8).
const (
	probeGap      = 250 * time.Millisecond
	probeCount    = 3
	announceCount = 3
	tieBreakWait  = time.Second

	conflictBurst  = 15
	conflictWindow = 10 * time.Second
	conflictWait   = 5 * time.Second

	// With more than manyServices, changes within rebuildGap share one rebuild of the zones.
	manyServices = 16
	rebuildGap   = 20 * time.Millisecond
)

// A service is an instance that this host publishes.
type service struct {
	Instance
	label   string // Name, or what a conflict made of it
	renames int
	// notBefore holds back the probes that follow a burst of conflicts.
	notBefore time.Time
}

func (s *service) fullName() string { return escape(s.label) + "." + browseName(s.Type, "") }

func (s *service) ttl() time.Duration {
	if s.Unique {
		return hostTTL
	}
	return otherTTL
}

// hasTwinIn reports whether the sender of records publishes s too, perhaps in another state.
func (s *service) hasTwinIn(records []record) bool {
	return s.Mark != "" && slices.ContainsFunc(records, func(r record) bool {
		return r.kind == dns.TypeTXT && slices.Contains(r.texts(), s.Mark) && fold(r.name) == fold(s.fullName())
	})
}

// A responder holds the rules of publishing. It does no I/O and reads no clock.
type responder struct {
	// Host names are hostname plus a random tag. The host's plain name belongs
	// to its own mDNS daemon, which would rename the host if we claimed it.
	hostname, tag string
	renamed       func(from, to string)

	// local holds all the host's interfaces, also those that are not in use.
	local    []network.Interface
	services []*service
	byName   map[string]*service
	zones    map[linkID]*zone
	// stale is set when the zones no longer show the services.
	stale   bool
	rebuilt time.Time
	// nextProbe is shared, so that services added together probe in the same packets.
	nextProbe time.Time
	conflicts []time.Time
}

func newResponder(hostname, tag string, renamed func(from, to string)) *responder {
	return &responder{hostname: hostname, tag: tag, renamed: renamed, byName: map[string]*service{}, zones: map[linkID]*zone{}}
}

// setLocal takes in the host's interfaces, which decide what addresses each link is told.
func (r *responder) setLocal(local []network.Interface) {
	r.local = local
	for _, s := range r.services {
		r.outdate(s)
	}
}

// setLink adds a link or takes in its change. A new link, or new subnets on one, may
// mean new neighbours, so names are probed for again there, and only there (RFC 6762 §8).
func (r *responder) setLink(now time.Time, l link) {
	z := r.zones[l.id()]
	if z == nil {
		z = &zone{claims: map[*service]*claim{}}
		r.zones[l.id()] = z
	}
	moved := !slices.Equal(z.subnets(), l.subnets())
	z.link, r.stale = l, true
	for s, c := range z.claims {
		if c.current = false; moved && c.records != nil {
			r.start(now, s, c)
		}
	}
}

func (r *responder) dropLink(id linkID) { delete(r.zones, id) }

// claims yields the claims of s on the links where it is published.
func (r *responder) claims(s *service) iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		for _, z := range r.zones {
			if c := z.claims[s]; c != nil && c.records != nil && !yield(c) {
				return
			}
		}
	}
}

// outdate has the records of s built again.
func (r *responder) outdate(s *service) {
	for _, z := range r.zones {
		if c := z.claims[s]; c != nil {
			c.current = false
		}
	}
	r.stale = true
}

func (r *responder) add(in Instance) *service {
	s := &service{Instance: in, label: in.Name}
	r.services, r.stale = append(r.services, s), true
	r.claimName(s)
	return s
}

func (r *responder) update(s *service, in Instance) {
	if in.equal(s.Instance) {
		return
	}
	delete(r.byName, fold(s.fullName()))
	if in.Name != s.Name || in.Type != s.Type {
		s.label, s.renames = in.Name, 0
	}
	s.Instance = in
	r.claimName(s)
	r.outdate(s)
}

func (r *responder) remove(s *service) {
	r.services = slices.DeleteFunc(r.services, func(other *service) bool { return other == s })
	delete(r.byName, fold(s.fullName()))
	for _, z := range r.zones {
		delete(z.claims, s)
	}
	r.stale = true
}

func (r *responder) removeAll() {
	r.services, r.stale = nil, true
	clear(r.byName)
	for _, z := range r.zones {
		clear(z.claims)
	}
}

// repeat announces s once more.
func (r *responder) repeat(now time.Time, s *service) {
	for c := range r.claims(s) {
		if c.due.IsZero() {
			c.sent, c.due = announceCount-1, now
		}
	}
}

// claimName gives s the first name that no other service of ours has.
func (r *responder) claimName(s *service) {
	for r.byName[fold(s.fullName())] != nil {
		s.nextLabel()
	}
	r.byName[fold(s.fullName())] = s
}

func (s *service) nextLabel() {
	s.renames++
	suffix := fmt.Sprintf(" (%d)", s.renames+1)
	s.label = Clip(s.Name, maxLabel-len(suffix)) + suffix
}

// start begins with probing, or with announcing if the name needs no probe.
func (r *responder) start(now time.Time, s *service, c *claim) {
	if s.Unique && s.renames == 0 && !c.probing {
		c.sent, c.due = 0, now
		return
	}
	r.probeFrom(now, c, later(now, s.notBefore))
}

func (r *responder) probeFrom(now time.Time, c *claim, at time.Time) {
	c.probing, c.sent, c.due, r.stale = true, 0, at, true
	if r.nextProbe.IsZero() {
		r.nextProbe = now.Add(between(0, probeGap))
	}
}

// receive handles a packet from a link's group, and returns what to send at once.
func (r *responder) receive(now time.Time, id linkID, from netip.AddrPort, m message) []datagram {
	z := r.zones[id]
	if z == nil || len(r.services) == 0 {
		return nil
	}
	out := r.refresh(now)
	if !m.response {
		r.breakTies(now, z, m.authorities)
		return append(out, z.answer(now, from, m)...)
	}
	if from.Port() == mdnsPort {
		records := joined(m.answers, m.extras)
		z.overhear(now, records)
		r.findConflicts(now, z, records)
	}
	return out
}

// refresh brings the zones up to date, and returns the goodbyes that this calls for.
func (r *responder) refresh(now time.Time) []datagram {
	if !r.stale {
		return nil
	}
	var out []datagram
	for _, z := range r.zones {
		for _, s := range r.services {
			r.revise(now, z, s)
		}
		s := z.splitter(true)
		for _, rec := range z.rebuild(r.services) {
			rec.ttl, rec.unique = 0, false
			s.add(message{answers: []record{rec}})
		}
		out = append(out, z.datagrams(z.group(), s.packets)...)
	}
	r.stale = false
	return out
}

// tick returns what is due, and when to call it again (zero: not before the next input).
func (r *responder) tick(now time.Time) (out []datagram, next time.Time) {
	if next = r.rebuilt.Add(rebuildGap); r.stale && len(r.services) > manyServices && now.Before(next) {
		return nil, next
	}
	if r.stale {
		r.rebuilt = now
	}
	out = r.refresh(now)
	if reached(now, r.nextProbe) {
		out = append(out, r.advanceProbes(now)...)
		out = append(out, r.refresh(now)...)
	}
	next = r.nextProbe
	for _, z := range r.zones {
		for _, s := range r.services {
			if c := z.claims[s]; !c.probing {
				if reached(now, c.due) {
					z.announce(now, s, c)
				}
				next = sooner(next, c.due)
			}
		}
		answers, due := z.flush(now)
		out, next = append(out, answers...), sooner(next, due)
	}
	return out, next
}

func (z *zone) announce(now time.Time, s *service, c *claim) {
	for _, e := range z.announced[s] {
		z.schedule(e, later(now, e.sent.Add(repeatGap)), netip.Addr{})
	}
	c.due = now.Add(repeatGap << c.sent)
	if c.sent++; c.sent == announceCount {
		c.due = time.Time{}
	}
}
