package lookup_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
)

func TestWatchAgreesWithLookupOverRollbacks(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				rollBackAtRandom(t, s, []string{"one", "two"}[:1+seed%2], rand.New(rand.NewPCG(seed, 2)))
			})
		})
	}
}

func rollBackAtRandom(t *testing.T, s *site.Site, hosts []string, random *rand.Rand) {
	servers, backups := map[string]*server.Server{}, map[string]string{}
	restart := func(host, to, from string) {
		s.Kill(host, servers[host])
		copyState(t, to, from)
		servers[host] = s.Server(host, site.OnDisk)
	}
	for _, host := range hosts {
		servers[host], backups[host] = s.Server(host, site.OnDisk), t.TempDir()
		restart(host, backups[host], s.State(host))
	}
	device, client := s.Node("device"), s.Node("client")
	template := printers.Where("ppm>=1")
	events, replayed := watch(t, client, template), map[uuid.UUID]lookup.Item{}
	held, detached := map[string]*lookup.Registration{}, map[string]uuid.UUID{}

	// Faults make requests fail, and either outcome is a fair history.
	step := func(ctx context.Context) {
		name, ppm, host := fmt.Sprint(random.IntN(3)), fmt.Sprint("ppm=", random.IntN(4)), hosts[random.IntN(len(hosts))]
		switch op := random.IntN(16); {
		case op < 2:
			restart(host, backups[host], s.State(host))
		case op < 4:
			restart(host, s.State(host), backups[host])
		case op == 4:
			s.Block(s.Host([]string{"device", "client"}[random.IntN(2)]), s.Host(host))
		case op == 5:
			s.Heal()
		case op < 9:
			if kept, err := device.RegisterDetached(ctx, printer("detached"+name, ppm), 0); err == nil {
				detached[name] = kept.ID
			}
		case op < 12:
			_ = device.Deregister(ctx, detached[name])
		case held[name] == nil:
			held[name], _ = device.Register(ctx, printer("held"+name, ppm), lookup.Lease(time.Hour))
		case op < 14:
			held[name].Close()
			delete(held, name)
		default:
			_ = held[name].Edit(ctx, lookup.SetAttributes(printer("", ppm).Attributes...))
		}
	}
	for round := range 3 {
		for range 15 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			step(ctx)
			cancel()
			pass(time.Duration(random.IntN(1500)) * time.Millisecond)
		}
		s.Heal()
		pass(3 * term)
		replay(t, replayed, events.take())
		watched := slices.SortedFunc(maps.Values(replayed), func(a, b lookup.Item) int { return strings.Compare(a.Name, b.Name) })
		if found := find(t, client, template); fmt.Sprint(watched) != fmt.Sprint(found) {
			t.Fatalf("after round %d the watch gives\n%v\nbut a lookup\n%v", round, watched, found)
		}
	}
}
