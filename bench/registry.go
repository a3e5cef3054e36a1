package main

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const (
	smallRegistry = 10_000
	largeRegistry = 100_000
	// registrations is the most items that the registering phase adds.
	registrations = 100_000
	perType       = 100
	// perSelection items of a type share one zone and tier.
	perSelection = 10
	renewalBatch = smallRegistry / callers
	// longTerm keeps renewals out of the phases that do not measure them.
	longTerm = 10 * time.Minute
)

// A service is what both registries store, and what both clients decode their results to.
type service struct {
	ID   uuid.UUID
	Type string
	Name string
	Addr string
	Details
}

// Details are a service's attributes.
type Details struct {
	Zone  string
	Tier  string
	Notes string
}

var notes = strings.Repeat("n", 170) // brings an item to about 300 bytes

func idOf(i int) (id uuid.UUID) {
	binary.BigEndian.PutUint64(id[:], uint64(i+1)*0x9e3779b97f4a7c15)
	return id
}

func typeOf(i int) string { return fmt.Sprint("type-", i/perType) }

func serviceOf(i int) service {
	return service{
		ID: idOf(i), Type: typeOf(i), Name: fmt.Sprint("service-", i), Addr: fmt.Sprintf("192.0.2.%d:%d", 1+i%250, 1024+i%60000),
		Details: Details{Zone: fmt.Sprint("zone-", i%5), Tier: fmt.Sprint("tier-", i%2), Notes: notes},
	}
}

// scatter visits 0 to n-1 in an order that defeats the processor's caches.
func scatter(i, n int) int { return i * 7919 % n }

func (s service) item() lookup.Item {
	return lookup.Item{
		ID: s.ID, Types: []string{s.Type}, Name: s.Name,
		Endpoints: []lookup.Endpoint{{Protocol: "tcp", Addr: s.Addr}}, Attributes: tuple.Of(s.Details),
	}
}

func (s service) selection() lookup.Template {
	return lookup.Type(s.Type).And(tuple.Compare("zone", tuple.Equal, s.Zone), tuple.Compare("tier", tuple.Equal, s.Tier))
}

// verify decodes items, and checks that there are n which each pass.
func (b *bench) verify(items []lookup.Item, n int, pass func(service) bool) {
	b.expect(len(items) == n, "the number of results")
	for _, it := range items {
		details, _ := lookup.Attribute[Details](it)
		b.expect(details.Notes == notes && pass(service{it.ID, it.Types[0], it.Name, it.Endpoints[0].Addr, details}), "a result")
	}
}

func (s service) same(other service) bool     { return s == other }
func (s service) sameType(other service) bool { return s.Type == other.Type }
func (s service) selects(other service) bool {
	return s.Type == other.Type && s.Zone == other.Zone && s.Tier == other.Tier
}

func (b *bench) hold(node *djinn.Node, s service) {
	_, err := node.Register(b.ctx, s.item(), lookup.Lease(longTerm))
	b.check(err)
}

func (b *bench) find(node *djinn.Node, template lookup.Template) []lookup.Item {
	items, err := node.Lookup(b.ctx, template)
	b.check(err)
	return items
}

func services(n int) []service {
	all := make([]service, n)
	for i := range all {
		all[i] = serviceOf(i)
	}
	return all
}

// measureRegistering registers new services for a phase, or until there are enough, and checks that all were stored.
func (b *bench) measureRegistering(register func(service), count func() int) load {
	before := count()
	defer b.profile("register")()
	l := b.spread(callers, func(i int, elapsed time.Duration) bool { return i < registrations && elapsed < b.phase },
		func(_, i int) { register(serviceOf(smallRegistry + i)) })
	b.expect(count() == before+l.count, "the number of registrations")
	return l
}

func (b *bench) proxy(node *djinn.Node) *lookup.Proxy {
	registrars, err := node.Finder().Await(b.ctx)
	b.check(err)
	return lookup.NewProxy(registrars[0])
}

func djinnRegistry(b *bench) figures {
	direct, all := b.freeAddr(), services(smallRegistry)
	b.serve(direct)
	proxy, leases := b.proxy(b.join(direct)), make([]leasing.Lease, len(all))
	b.preload(len(all), func(i int) {
		var err error
		_, leases[i], err = proxy.Register(b.ctx, all[i].item(), longTerm)
		b.check(err)
	})
	addr := b.reach(direct)
	node, got := b.join(addr), figures{}
	pick := func(i int) service { return all[scatter(i, len(all))] }

	got.record("byID", b.rate("byID", func(_, i int) { s := pick(i); b.verify(b.find(node, lookup.ByID(s.ID)), 1, s.same) }))
	if b.roundTrip == 0 {
		got.record("byAttributes", b.rate("byAttributes", func(_, i int) { s := pick(i); b.verify(b.find(node, s.selection()), perSelection, s.selects) }))
		got.record("byType", b.rate("byType", func(_, i int) { s := pick(i); b.verify(b.find(node, lookup.Type(s.Type)), perType, s.sameType) }))
		got.record("renew", b.renewals(func(caller int) {
			renewals, err := proxy.Leases().Renew(b.ctx, leases[caller*renewalBatch:][:renewalBatch]...)
			b.check(err)
			for _, renewal := range renewals {
				b.expect(renewal.Term == longTerm, "a renewal")
			}
		}))
		got["cached"] = b.cachedLookup(node, pick)
		got["watch50"], got["watch99"] = b.djinnWatch(node, b.join(addr))
	}
	return got.record("register", b.measureRegistering(func(s service) { b.hold(node, s) }, func() int {
		_, total, err := proxy.Lookup(b.ctx, lookup.Where("zone?"), 0)
		b.check(err)
		return total
	}))
}

// renewals counts leases, of which renew renews one batch.
func (b *bench) renewals(renew func(caller int)) load {
	l := b.rate("renew", func(caller, _ int) { renew(caller) })
	l.count *= renewalBatch
	return l
}

func (b *bench) cachedLookup(node *djinn.Node, pick func(int) service) float64 {
	cache, err := node.NewCache(lookup.Template{})
	b.check(err)
	defer cache.Close()
	b.check(cache.Synced(b.ctx))
	templates := make([]lookup.Template, 1000)
	for i := range templates {
		templates[i] = pick(i).selection()
		b.verify(cache.Lookup(templates[i]), perSelection, pick(i).selects)
	}
	p50, _ := b.latency("cached", func(i int) {
		b.expect(len(cache.Lookup(templates[i%len(templates)])) == perSelection, "the number of results")
	})
	return p50
}

func watchedService(i int) service {
	s := serviceOf(smallRegistry + registrations + i)
	s.Type = "watched"
	return s
}

func (b *bench) djinnWatch(holder, watcher *djinn.Node) (p50, p99 float64) {
	seen := make(chan lookup.Event, 1)
	go func() {
		defer close(seen)
		for event, err := range watcher.Watch(b.ctx, lookup.Type("watched")) {
			if err != nil {
				return
			}
			select {
			case seen <- event:
			case <-b.ctx.Done():
			}
		}
	}()
	b.expect((<-seen).Kind == lookup.Synced, "the start of a watch")
	return b.latency("watch", func(i int) {
		s := watchedService(i)
		b.hold(holder, s)
		b.verify([]lookup.Item{(<-seen).Item}, 1, s.same)
	})
}

// sameGOGC is Go's default, which etcd keeps and djinn serve would lower.
const sameGOGC = "GOGC=100"

func djinnLarge(b *bench) figures {
	b.serverEnv = []string{sameGOGC}
	addr, server := b.serveOne()
	holder, reader, got, loaded := b.join(addr), b.join(addr), figures{}, 0
	for _, step := range []struct {
		figure string
		size   int
	}{{"small", smallRegistry}, {"large", largeRegistry}} {
		b.preload(step.size-loaded, func(i int) { b.hold(holder, serviceOf(loaded+i)) })
		loaded = step.size
		b.sleep(time.Second)
		got["rss"], got["anonymous"] = server.resident(), server.anonymous()
		got[step.figure], _ = b.latency(step.figure, func(i int) {
			s := serviceOf(scatter(i, loaded))
			b.verify(b.find(reader, s.selection()), perSelection, s.selects)
		})
	}
	return got
}
