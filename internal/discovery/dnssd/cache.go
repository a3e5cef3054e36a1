package dnssd

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/collect"
)

const (
	// What one link's cache may hold. A record costs its bytes plus recordOverhead.
	maxCacheBytes  = 4 << 20
	recordOverhead = 400
	maxSetSize     = MaxAddrs
	maxTTL         = otherTTL

	// lastChance is how long a record outlives its goodbye or flush (RFC 6762 §10.1, §10.2).
	lastChance = time.Second
	// A record is asked for again at 80, 85, 90 and 95% of its life (RFC 6762 §5.2).
	refreshCount = 4
)

// A cacheKey keeps apart what different hosts say, since sloppy devices share names.
// PTR records belong to no one host, and have no sender.
type cacheKey struct {
	recordKey
	sender netip.Addr
}

// A cached record lives for its ttl from heard.
type cached struct {
	record
	sender       netip.Addr
	first, heard time.Time
	// located is set on an SRV record once its sender has given an address for its target.
	located bool
	// described is set on a PTR record once its instance has had an SRV record, and bare if none came.
	described, bare bool
	// repeated is set once it has been heard twice, as real services' records are.
	repeated bool
	// multicast is set once it has been heard other than in answer to a one-shot question.
	multicast bool
	expiring  bool
	refreshes int
}

func (c *cached) expiry() time.Time { return c.heard.Add(c.ttl) }
func (c *cached) cost() int         { return recordOverhead + len(c.name) + len(c.data) + len(c.target) }

// shorten ends the record's life within d.
func (c *cached) shorten(now time.Time, d time.Duration) {
	if c.expiry().Sub(now) > d {
		c.ttl, c.refreshes = now.Sub(c.heard)+d, 0
	}
}

func (c *cached) expireSoon(now time.Time) {
	c.shorten(now, lastChance)
	c.expiring = true
}

// refreshAt says when to ask for the record again, or zero. Jitter is a share of its life.
func (c *cached) refreshAt(jitter float64) time.Time {
	if c.expiring || c.refreshes >= refreshCount {
		return time.Time{}
	}
	return c.heard.Add(time.Duration(float64(c.ttl) * (0.80 + 0.05*float64(c.refreshes) + jitter)))
}

// A cache holds the records heard on one link.
type cache struct {
	sets  map[setKey]map[cacheKey]*cached
	bytes int
}

// put takes in a record. An answer to a one-shot question has a token lifetime,
// which must not shorten a real one.
func (c *cache) put(now time.Time, r record, sender netip.Addr, oneShot bool) {
	if r.kind == dns.TypePTR {
		sender = netip.Addr{}
	}
	key := cacheKey{r.key(), sender}
	r.ttl = min(r.ttl, maxTTL)
	held := c.sets[key.setKey][key]
	if r.kind != dns.TypePTR {
		c.supersede(now, r, key)
	}
	if r.ttl == 0 {
		if held != nil {
			held.expireSoon(now)
		}
		return
	}
	if held != nil {
		if oneShot && !held.expiring && held.expiry().Sub(now) > r.ttl {
			r.ttl = held.expiry().Sub(now)
		}
		if held.described && len(c.sets[setKey{key.target, dns.TypeSRV}]) == 0 { // It has outlived its SRV record.
			held.described, held.first = false, now
		}
		held.ttl, held.heard, held.repeated, held.expiring, held.refreshes = r.ttl, now, true, false, 0
		held.multicast = held.multicast || !oneShot
		return
	}
	if r.kind != dns.TypePTR && len(c.sets[key.setKey]) >= maxSetSize {
		c.remove(slices.MinFunc(slices.Collect(maps.Values(c.sets[key.setKey])), evictionOrder))
	}
	if c.sets[key.setKey] == nil {
		c.sets[key.setKey] = map[cacheKey]*cached{}
	}
	held = &cached{record: r, sender: sender, first: now, heard: now, multicast: !oneShot}
	c.sets[key.setKey][key] = held
	if c.bytes += held.cost(); c.bytes > maxCacheBytes {
		c.evict()
	}
}

// supersede ends the records that r withdraws or replaces. A host flushes only its own, but an
// instance is at one host: another that offered it stays only if it speaks up too.
func (c *cache) supersede(now time.Time, r record, key cacheKey) {
	for otherKey, other := range c.sets[key.setKey] {
		ends := r.kind == dns.TypeSRV
		if otherKey.sender == key.sender {
			ends = r.unique && otherKey != key
		}
		if r.ttl == 0 && otherKey.recordKey == key.recordKey || r.ttl > 0 && ends && now.Sub(other.heard) > lastChance {
			other.expireSoon(now)
		}
	}
}

func (c *cache) remove(held *cached) {
	key := cacheKey{held.key(), held.sender}
	c.bytes -= held.cost()
	if delete(c.sets[key.setKey], key); len(c.sets[key.setKey]) == 0 {
		delete(c.sets, key.setKey)
	}
}

// evictionOrder puts first what a flood of made-up names leaves behind: records
// heard once, oldest first, and then the rest, sparing those known the longest.
func evictionOrder(a, b *cached) int {
	switch {
	case a.repeated && b.repeated:
		return b.first.Compare(a.first)
	case a.repeated:
		return 1
	case b.repeated:
		return -1
	}
	return a.heard.Compare(b.heard)
}

// evict frees a quarter of the cache, so that a flood pays for the sort rarely.
func (c *cache) evict() {
	all := slices.Collect(c.all)
	collect.Sort(all, evictionOrder)
	for _, held := range all {
		if c.bytes <= maxCacheBytes*3/4 {
			return
		}
		c.remove(held)
	}
}

func (c *cache) all(yield func(*cached) bool) {
	for _, set := range c.sets {
		for _, held := range set {
			if !yield(held) {
				return
			}
		}
	}
}

// expire drops what has run out, and says when the next record does.
func (c *cache) expire(now time.Time) (next time.Time) {
	for held := range c.all {
		if reached(now, held.expiry()) {
			c.remove(held)
		} else {
			next = sooner(next, held.expiry())
		}
	}
	return next
}

// newest picks the SRV or TXT record of a sender that stands, while the one before it lingers.
func (c *cache) newest(key setKey, sender netip.Addr) *cached {
	var best *cached
	for _, held := range c.sets[key] {
		if held.sender == sender && (best == nil || held.supersedes(best)) {
			best = held
		}
	}
	return best
}

// offers lists the SRV record that stands for an instance at each of its senders.
func (c *cache) offers(name string) (offers []*cached) {
	key := setKey{name, dns.TypeSRV}
	for _, held := range c.sets[key] {
		if held == c.newest(key, held.sender) {
			offers = append(offers, held)
		}
	}
	return offers
}

// pointer returns the PTR record that lists an instance under a name. Both are folded.
func (c *cache) pointer(name, instance string) *cached {
	set := setKey{name, dns.TypePTR}
	return c.sets[set][cacheKey{recordKey: recordKey{setKey: set, target: instance}}]
}

// addresses lists the address records for the target of srv: those of its own sender, and the others.
func (c *cache) addresses(srv *cached) (own, others []*cached) {
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		for _, held := range c.sets[setKey{fold(srv.target), kind}] {
			if held.sender == srv.sender {
				own = append(own, held)
			} else {
				others = append(others, held)
			}
		}
	}
	return own, others
}

func (c *cached) supersedes(other *cached) bool {
	if c.expiring != other.expiring {
		return other.expiring
	}
	return cmp.Or(c.heard.Compare(other.heard), cmp.Compare(c.data, other.data), cmp.Compare(c.target, other.target)) > 0
}

// known lists the answers that a query need not be given again (RFC 6762 §7.1).
// It leaves out those with a token lifetime, which Avahi would take as known all the same.
func (c *cache) known(now time.Time, key setKey) []record {
	var known []record
	for _, held := range c.sets[key] {
		if held.multicast && held.fresh(now) {
			r := held.record
			r.ttl, r.unique = held.expiry().Sub(now), false
			known = append(known, r)
		}
	}
	return known
}

func (c *cached) fresh(now time.Time) bool {
	return !c.expiring && c.expiry().Sub(now) > max(c.ttl/2, time.Second)
}
