package dnssd

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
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

	// formerKept is how many replaced records of a service are still known for our own.
	formerKept = 8

	// With more than manyServices, changes within rebuildGap share one rebuild of the zones.
	manyServices = 16
	rebuildGap   = 20 * time.Millisecond
)

// A service is an instance that this host publishes.
type service struct {
	Instance
	label   string // Name, or what a conflict made of it
	renames int
	host    string
	// former holds replaced records, whose late echoes are no conflict.
	former []recordKey

	probing bool
	// sent counts the probes or the announcements so far, and due is the time of the next.
	sent int
	due  time.Time
}

func (s *service) fullName() string { return escape(s.label) + "." + browseName(s.Type, "") }
func (s *service) ownsHost() bool   { return s.Host == "" || len(s.Addrs) > 0 }
func (s *service) srv() record      { return srvRecord(s.fullName(), s.host, s.Port) }
func (s *service) txt() record      { return txtRecord(s.fullName(), s.Text, s.ttl()) }

func (s *service) ttl() time.Duration {
	if s.Unique {
		return hostTTL
	}
	return otherTTL
}

func (s *service) said(r record) bool {
	key := r.key()
	return key == s.srv().key() || key == s.txt().key() || slices.Contains(s.former, key)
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

// setLink adds a link or takes in its change. Either may mean new neighbours.
func (r *responder) setLink(now time.Time, l link) {
	if r.zones[l.id()] == nil {
		r.zones[l.id()] = &zone{}
	}
	r.zones[l.id()].link = l
	for _, s := range r.services {
		r.start(now, s)
	}
	r.stale = true
}

func (r *responder) dropLink(id linkID) { delete(r.zones, id) }

func (r *responder) add(now time.Time, in Instance) *service {
	s := &service{Instance: in, label: in.Name, host: r.hostFor(in)}
	r.services = append(r.services, s)
	r.claimName(s)
	r.start(now, s)
	return s
}

func (r *responder) update(now time.Time, s *service, in Instance) {
	if in.equal(s.Instance) {
		return
	}
	s.former = append(s.former, s.srv().key(), s.txt().key())
	s.former = s.former[max(0, len(s.former)-formerKept):]
	moved := in.Name != s.Name || in.Type != s.Type
	delete(r.byName, fold(s.fullName()))
	s.Instance, s.host, r.stale = in, r.hostFor(in), true
	if moved {
		s.label, s.renames = in.Name, 0
	}
	r.claimName(s)
	if moved || s.probing {
		r.start(now, s)
	} else {
		s.sent, s.due = 0, now
	}
}

func (r *responder) remove(s *service) {
	r.services = slices.DeleteFunc(r.services, func(other *service) bool { return other == s })
	delete(r.byName, fold(s.fullName()))
	r.stale = true
}

func (r *responder) removeAll() {
	r.services, r.stale = nil, true
	clear(r.byName)
}

// repeat announces s once more.
func (r *responder) repeat(now time.Time, s *service) {
	if s.due.IsZero() {
		s.sent, s.due = announceCount-1, now
	}
}

func (r *responder) hostFor(in Instance) string {
	switch {
	case len(in.Addrs) > 0:
		// The name follows from the addresses alone, so all who claim it say the same.
		sum := sha256.Sum256(fmt.Append(nil, in.Addrs))
		return hostLabel(cmp.Or(in.Host, r.hostname), fmt.Sprintf("%x", sum[:6])) + localSuffix
	case in.Host != "":
		return in.Host + "."
	}
	return hostLabel(r.hostname, r.tag) + localSuffix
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
func (r *responder) start(now time.Time, s *service) {
	if s.Unique && !s.probing {
		s.sent, s.due, r.stale = 0, now, true
		return
	}
	r.probeFrom(now, s, now)
}

func (r *responder) probeFrom(now time.Time, s *service, at time.Time) {
	s.probing, s.sent, s.due, r.stale = true, 0, at, true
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
	out := r.refresh()
	if !m.response {
		r.breakTies(now, m.authorities)
		return append(out, z.answer(now, from, m)...)
	}
	if from.Port() == mdnsPort {
		records := slices.Concat(m.answers, m.extras)
		z.overhear(now, records)
		r.findConflicts(now, records)
	}
	return out
}

// refresh brings the zones up to date, and returns the goodbyes that this calls for.
func (r *responder) refresh() []datagram {
	if !r.stale {
		return nil
	}
	r.stale = false
	var out []datagram
	for _, z := range r.zones {
		s := z.splitter(true)
		for _, rec := range z.rebuild(r.services) {
			rec.ttl, rec.unique = 0, false
			s.add(message{answers: []record{rec}})
		}
		out = append(out, z.datagrams(z.group(), s.packets)...)
	}
	return out
}

// tick returns what is due, and when to call it again (zero: not before the next input).
func (r *responder) tick(now time.Time) (out []datagram, next time.Time) {
	if next = r.rebuilt.Add(rebuildGap); r.stale && len(r.services) > manyServices && now.Before(next) {
		return nil, next
	}
	var probes []*service
	if reached(now, r.nextProbe) {
		probes = r.advanceProbes(now)
	}
	if r.stale {
		r.rebuilt = now
	}
	out, next = r.refresh(), r.nextProbe
	for _, s := range r.services {
		if s.probing {
			continue
		}
		if reached(now, s.due) {
			r.announce(now, s)
		}
		next = sooner(next, s.due)
	}
	for _, z := range r.zones {
		answers, due := z.flush(now)
		out, next = slices.Concat(out, z.probe(probes), answers), sooner(next, due)
	}
	return out, next
}

func (r *responder) announce(now time.Time, s *service) {
	for _, z := range r.zones {
		for _, e := range z.announced[s] {
			z.schedule(e, later(now, e.sent.Add(repeatGap)), netip.Addr{})
		}
	}
	s.due = now.Add(repeatGap << s.sent)
	if s.sent++; s.sent == announceCount {
		s.due = time.Time{}
	}
}
