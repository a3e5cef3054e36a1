package dnssd

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/network"
)

const (
	firstInterval = time.Second
	lastInterval  = time.Hour
	// oneShotWindow is how long unicast answers are believed after a one-shot question.
	oneShotWindow = 2 * time.Second
	// restWait covers a question's delay, and a responder's silence about what it has just multicast.
	restWait = repeatGap + 250*time.Millisecond
	// doubtTTL is the life left to records of a link that changed (RFC 6762 §10.3).
	doubtTTL = 10 * time.Second
	// maxUnresolved bounds the questions about instances that lack a record, per link.
	maxUnresolved = 512
	// maxWithdrawn bounds the goodbyes remembered after a one-shot question, per link.
	maxWithdrawn = 512
	// maxStrays bounds the addresses that are kept for an SRV record yet to come, per link.
	maxStrays = 64
	// maxOneShots bounds the one-shot questions that one scan asks about instances and hosts.
	maxOneShots = 16

	// A link with more than manySets of records and questions is scanned once in its scanGap at most, and its
	// packets wake browsers no more often. Both cost in proportion, and the LAN decides how often there is cause.
	manySets      = 256
	leastScanGap  = 200 * time.Millisecond
	scanGapPerSet = 200 * time.Microsecond
)

// A browse is a standing interest in the PTR records of one name.
type browse struct {
	name string // folded
	// serviceType is empty when the PTR records name types rather than instances.
	serviceType, subtype                  string
	maxInterval                           time.Duration
	devices, multicastOnly, preferUnicast bool // as in Query
}

// A repeatedQuestion is asked at intervals that double (RFC 6762 §5.2).
type repeatedQuestion struct {
	interval, most time.Duration
	last, next     time.Time
	// unicastWorks is set once another host has answered it as a one-shot question, and
	// otherFamilyWorks once that has happened in the interface's other address family.
	preferUnicast, unicastWorks, otherFamilyWorks, postponed bool
}

func (a *repeatedQuestion) asked(now time.Time) {
	a.interval = min(max(2*a.interval, firstInterval), a.most)
	a.last, a.next = now, now.Add(a.interval+between(0, a.interval/50)+spread())
}

// A linkQuerier is the cache and the questions of one link.
type linkQuerier struct {
	link
	cache
	// hosts holds the targets of SRV records, whose addresses are worth caching.
	hosts map[string]bool
	// strays holds the latest addresses of other hosts, since some devices send them ahead of their SRV records.
	strays []cached
	asking map[setKey]*repeatedQuestion
	// jitter is shared by the link's records, so that those heard together are refreshed together.
	jitter float64
	// wake is the time of the next scan, and scanned that of the last.
	wake, scanned time.Time
	// reported is when a packet last woke the browsers.
	reported time.Time

	oneShots    []question
	lastOneShot time.Time
	// withdrawn holds the goodbyes heard since then. They come by another socket, and can overtake an older answer.
	withdrawn map[recordKey]bool
	// restDue is when all that a truncated answer left out should have been multicast.
	restDue time.Time
}

func (w *linkQuerier) crowded() bool { return len(w.sets)+len(w.asking) > manySets }

func (w *linkQuerier) scanGap() time.Duration {
	return max(leastScanGap, time.Duration(len(w.sets))*scanGapPerSet)
}

// A querier holds the rules of browsing. It does no I/O and reads no clock.
type querier struct {
	browses []*browse
	links   map[linkID]*linkQuerier
	// local holds all the host's interfaces.
	local []network.Interface
	// changed is set when instances may look different. The driver clears it.
	changed bool
}

func newQuerier() *querier { return &querier{links: map[linkID]*linkQuerier{}} }

func (q *querier) setLink(now time.Time, l link) {
	w := q.links[l.id()]
	if w == nil {
		w = &linkQuerier{hosts: map[string]bool{}, asking: map[setKey]*repeatedQuestion{}, jitter: rand.Float64() * 0.02}
		w.sets, w.withdrawn = map[setKey]map[cacheKey]*cached{}, map[recordKey]bool{}
		q.links[l.id()] = w
	}
	w.link = l
	for held := range w.all {
		held.ttl, held.heard, held.refreshes = min(held.expiry().Sub(now), doubtTTL), now, 0
	}
	clear(w.asking)
	for _, b := range q.browses {
		w.restart(now, b)
	}
}

func (q *querier) dropLink(id linkID) {
	delete(q.links, id)
	q.changed = true
}

func (q *querier) add(now time.Time, b *browse) {
	q.browses = append(q.browses, b)
	q.restart(now, b)
}

func (q *querier) remove(b *browse) {
	q.browses = slices.DeleteFunc(q.browses, func(other *browse) bool { return other == b })
}

// restart asks b's question at once, and starts its back-off afresh.
func (q *querier) restart(now time.Time, b *browse) {
	for _, w := range q.links {
		w.restart(now, b)
	}
}

func (w *linkQuerier) restart(now time.Time, b *browse) {
	ask := question{name: b.name, kind: dns.TypePTR}
	next := now.Add(spread())
	if a := w.asking[ask.set()]; a != nil {
		next = sooner(a.next, later(next, a.last.Add(firstInterval)))
	}
	w.asking[ask.set()] = &repeatedQuestion{most: b.maxInterval, next: next, preferUnicast: b.preferUnicast && !b.multicastOnly}
	if w.wake = sooner(w.wake, next); !b.multicastOnly {
		w.oneShots = append(w.oneShots, ask)
	}
}

// receive handles a packet from a link's group, or an answer to a one-shot question.
func (q *querier) receive(now time.Time, id linkID, from netip.AddrPort, m message, oneShot bool) {
	w := q.links[id]
	switch {
	case w == nil || len(q.browses) == 0:
	case oneShot && (!m.response || !w.reaches(from.Addr()) || now.Sub(w.lastOneShot) > oneShotWindow):
	case m.response:
		if oneShot {
			if q.noteUnicast(w, from.Addr(), m.answers); m.truncated {
				w.restDue = now.Add(restWait)
			}
		}
		q.learn(now, w, from.Addr(), joined(m.answers, m.authorities, m.extras), oneShot)
	case !m.truncated && from.Port() == mdnsPort:
		w.overhear(now, m)
	}
}

// learn caches the records that some browse has a use for.
func (q *querier) learn(now time.Time, w *linkQuerier, sender netip.Addr, records []record, oneShot bool) {
	keep := func(r record, token bool) {
		if oneShot && w.withdrawn[r.key()] {
			return
		}
		if r.ttl == 0 && now.Sub(w.lastOneShot) <= oneShotWindow && len(w.withdrawn) < maxWithdrawn {
			w.withdrawn[r.key()] = true
		}
		w.put(now, r, sender, token)
		w.wake = sooner(w.wake, now.Add(spread()))
		if !w.crowded() || now.Sub(w.reported) >= w.scanGap() { // Otherwise the scan reports it.
			w.reported, q.changed = now, true
		}
	}
	listsTypes := slices.ContainsFunc(q.browses, func(b *browse) bool { return b.name == typesName })
	var newHosts bool
	for _, r := range records {
		// Some devices announce an instance under a subtype alone.
		if base, ok := r.underBaseType(); ok && q.wants(w, base) {
			if held := w.sets[base.set()][cacheKey{recordKey: base.key()}]; held == nil || !held.multicast {
				keep(base, true)
			}
		}
		// Some responders announce an instance but not its type, which the next question may be an hour from finding.
		if listsTypes && r.kind == dns.TypePTR && r.ttl > 0 && isTypeName(r.name) {
			keep(ptrRecord(typesName, r.name, r.ttl), true)
		}
		if q.wants(w, r) && !w.needless(q.browses, r, records) {
			keep(r, oneShot)
			if r.kind == dns.TypeSRV {
				newHosts, w.hosts[fold(r.target)] = newHosts || !w.hosts[fold(r.target)], true
			}
		}
	}
	if newHosts {
		w.strays = slices.DeleteFunc(w.strays, func(stray cached) bool {
			wanted := stray.sender == sender && w.hosts[fold(stray.name)]
			if wanted && now.Sub(stray.heard) < oneShotWindow {
				keep(stray.record, !stray.multicast)
			}
			return wanted
		})
	}
	for _, r := range records {
		switch {
		case !r.isAddress() || w.unsuited(r.addr()):
		case w.hosts[fold(r.name)]:
			keep(r, oneShot)
		default:
			w.strays = append(w.strays[max(0, len(w.strays)+1-maxStrays):], cached{record: r, sender: sender, heard: now, multicast: !oneShot})
		}
	}
}

// needless reports whether r describes an instance that is outside every browsed subtype, on a link
// that is filling up. On other links such records are kept, in case the instance joins one.
func (w *linkQuerier) needless(browses []*browse, r record, packet []record) bool {
	if r.kind == dns.TypePTR || len(w.sets) < manySets/2 {
		return false
	}
	name := fold(r.name)
	return !slices.ContainsFunc(browses, func(b *browse) bool {
		points := func(ptr record) bool {
			return ptr.kind == dns.TypePTR && fold(ptr.name) == b.name && fold(ptr.target) == name
		}
		return b.devices || b.serviceType == typeOf(name) && (b.subtype == "" || w.pointer(b.name, name) != nil || slices.ContainsFunc(packet, points))
	})
}

// underBaseType returns the PTR record of the whole type that one of a subtype implies, with or without "_sub".
func (r record) underBaseType() (record, bool) {
	if r.kind != dns.TypePTR {
		return r, false
	}
	base := typeOf(fold(r.name))
	return ptrRecord(base+localSuffix, r.target, r.ttl), base != ""
}

func (q *querier) wants(w *linkQuerier, r record) bool {
	name := fold(r.name)
	if r.kind == dns.TypePTR {
		return slices.ContainsFunc(q.browses, func(b *browse) bool {
			return name == b.name && (b.serviceType == "" || b.serviceType == typeOf(fold(r.target)) || b.devices && instanceName(r.target) != "")
		})
	}
	serviceType := typeOf(name)
	return (r.kind == dns.TypeSRV || r.kind == dns.TypeTXT) && slices.ContainsFunc(q.browses, func(b *browse) bool {
		return b.serviceType != "" && (b.serviceType == serviceType || w.pointer(b.name, name) != nil)
	})
}

// overhear counts another host's question as our own, if it will be given
// every answer that we would be (RFC 6762 §7.3).
func (w *linkQuerier) overhear(now time.Time, query message) {
	hidden := map[setKey]bool{}
	for _, r := range query.answers {
		if held := w.sets[r.set()][cacheKey{recordKey: r.key()}]; held == nil || held.expiring || held.expiry().Sub(now) < r.ttl/2 {
			hidden[r.set()] = true
		}
	}
	for _, ask := range query.questions {
		key := ask.set()
		if ask.unicast || hidden[key] {
			continue
		}
		hidden[key] = true // Once is enough.
		// The echo of our own question comes too early to count.
		if a := w.asking[key]; a != nil && now.Sub(a.last) >= a.interval/2 {
			a.asked(now)
		}
		for _, held := range w.sets[key] {
			if reached(now.Add(held.ttl*3/100), held.refreshAt(w.jitter)) {
				held.refreshes++
			}
		}
	}
}

// tick returns what is due, and when to call it again (zero: not before the next input).
func (q *querier) tick(now time.Time) (out []datagram, next time.Time) {
	for _, w := range q.links {
		if w.crowded() && !w.wake.IsZero() {
			w.wake = later(w.wake, w.scanned.Add(w.scanGap()))
		}
		if reached(now, w.wake) {
			out, q.changed = append(out, w.scan(now, q.browses)...), true
		}
		for _, ask := range w.oneShots {
			m := message{id: uint16(rand.Uint32()), questions: []question{ask}}
			out, w.lastOneShot = append(out, datagram{message: m, link: w.id(), to: w.group(), oneShot: true}), now
			clear(w.withdrawn)
		}
		w.oneShots, next = nil, sooner(next, w.wake)
	}
	return out, next
}

// scan expires records, and asks the questions that are due.
func (w *linkQuerier) scan(now time.Time, browses []*browse) []datagram {
	stalled := now.Sub(w.wake) > stallTime
	w.wake, w.scanned = w.expire(now), now
	w.hosts = map[string]bool{}
	for held := range w.all {
		if held.kind == dns.TypeSRV {
			w.hosts[fold(held.target)] = true
		}
	}
	for _, b := range browses {
		if b.devices && b.serviceType != "" {
			w.markBare(now, b)
		}
	}
	repeated, needed := w.interests(browses)
	due := map[setKey]bool{}
	for key := range w.asking {
		if repeated[key] == 0 {
			delete(w.asking, key)
		}
	}
	for key, most := range repeated {
		if w.asking[key] == nil {
			w.asking[key] = &repeatedQuestion{next: now}
		}
		a := w.asking[key]
		if a.most = most; reached(now, a.next) && !w.spareMulticast(now, key, a, stalled) {
			// The first question has had its one-shot already.
			if a.interval > 0 && slices.ContainsFunc(browses, func(b *browse) bool { return b.devices && b.name == key.name }) {
				w.askOneShot(question{name: key.name, kind: key.kind})
			}
			due[key] = true
			a.asked(now)
		}
		w.wake = sooner(w.wake, a.next)
	}
	for key := range needed {
		for _, held := range w.sets[key] {
			for reached(now, held.refreshAt(w.jitter)) {
				due[key] = true
				if held.refreshes++; !held.multicast {
					w.askOneShot(question{name: held.name, kind: held.kind})
				}
			}
			w.wake = sooner(w.wake, held.refreshAt(w.jitter))
		}
	}
	return w.datagrams(w.group(), w.queries(now, due))
}

// markBare finds the instances that give no SRV record. Their PTR records then last
// only as long as one would, so that a silent device goes as soon as any other.
func (w *linkQuerier) markBare(now time.Time, b *browse) {
	for key, ptr := range w.sets[setKey{b.name, dns.TypePTR}] {
		if len(w.sets[setKey{key.target, dns.TypeSRV}]) > 0 {
			ptr.described = true
		}
		switch due := ptr.first.Add(serviceWait); {
		case ptr.described:
			ptr.bare = false
		case ptr.expiring:
		case reached(now, due):
			ptr.bare = true
			ptr.shorten(now, hostTTL)
			w.wake = sooner(w.wake, ptr.expiry())
		default:
			w.wake = sooner(w.wake, due)
		}
	}
}

// askOneShot asks from the free port too. Some responders answer only by unicast, which the group's socket does not hear.
func (w *linkQuerier) askOneShot(ask question) {
	if (ask.kind == dns.TypePTR || len(w.oneShots) < maxOneShots) && !slices.Contains(w.oneShots, ask) {
		w.oneShots = append(w.oneShots, ask)
	}
}

// interests walks from each browse to its instances and their hosts. It returns the
// questions to repeat, each with its longest interval, and the sets to keep fresh.
func (w *linkQuerier) interests(browses []*browse) (repeated map[setKey]time.Duration, needed map[setKey]bool) {
	repeated, needed = map[setKey]time.Duration{}, map[setKey]bool{}
	var refreshing bool // One-shot questions renew all the records of a browse that prefers them.
	need := func(missing bool, keys ...setKey) {
		for _, key := range keys {
			if refreshing {
				needed[key] = true
			}
			// Those being asked keep their place, so that their back-off grows.
			if missing && (w.asking[key] != nil || len(w.asking)+len(repeated) < maxUnresolved) {
				repeated[key] = lastInterval
			}
		}
	}
	for _, b := range browses {
		key := setKey{b.name, dns.TypePTR}
		refreshing = !w.asking[key].prefersUnicast()
		if need(false, key); repeated[key] == 0 || b.maxInterval < repeated[key] {
			repeated[key] = b.maxInterval
		}
		for ptr, held := range w.sets[key] {
			if b.serviceType == "" || held.expiring {
				continue
			}
			srvKey, txtKey := setKey{ptr.target, dns.TypeSRV}, setKey{ptr.target, dns.TypeTXT}
			need(len(w.sets[srvKey]) == 0, srvKey)
			need(len(w.sets[txtKey]) == 0, txtKey)
			for _, srv := range w.offers(ptr.target) {
				need(w.newest(txtKey, srv.sender) == nil, txtKey)
				own, others := w.addresses(srv)
				srv.located = srv.located || own != nil
				// A new sender for the host's name is the device at a new address, or a namesake. The answer tells which.
				need(slices.ContainsFunc(others, func(held *cached) bool { return held.first.After(srv.heard) }), srvKey)
				if isLocal(srv.target) {
					need(own == nil, setKey{fold(srv.target), dns.TypeA}, setKey{fold(srv.target), dns.TypeAAAA})
				}
			}
		}
	}
	return repeated, needed
}

func isLocal(name string) bool { return strings.HasSuffix(fold(name), localSuffix) }

// queries packs questions with their known answers. Those that do not fit
// follow in packets of their own, announced by the TC bit (RFC 6762 §7.2).
func (w *linkQuerier) queries(now time.Time, keys map[setKey]bool) []message {
	var packets []message
	shared := w.splitter(false)
	for key := range keys {
		part := message{questions: []question{{name: key.name, kind: key.kind}}}
		if key.kind == dns.TypePTR {
			part.answers = w.known(now, key)
		}
		own := w.splitter(false)
		own.add(message{questions: part.questions})
		for _, r := range part.answers {
			own.add(message{answers: []record{r}})
		}
		if len(own.packets) == 1 {
			shared.add(part)
			continue
		}
		for i := range len(own.packets) - 1 {
			own.packets[i].truncated = true
		}
		packets = append(packets, own.packets...)
	}
	return append(packets, shared.packets...)
}
