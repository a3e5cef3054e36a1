package lookup_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
)

// replay applies events to items, and fails on one that is out of order for its ID.
func replay(t *testing.T, items map[uuid.UUID]lookup.Item, events []lookup.Event) {
	t.Helper()
	for _, e := range events {
		before, present := items[e.ID]
		switch e.Kind {
		case lookup.Added, lookup.Changed:
			if present != (e.Kind == lookup.Changed) || !reflect.DeepEqual(before, e.Previous) || reflect.DeepEqual(before, e.Item) {
				t.Fatalf("%+v does not follow from %+v", e, before)
			}
			items[e.ID] = e.Item
		case lookup.Removed:
			if !present {
				t.Fatalf("%+v for an item that is not there", e)
			}
			delete(items, e.ID)
		}
	}
}

func TestReplayingAWatchGivesAFreshLookup(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) { churn(t, s, rand.New(rand.NewPCG(seed, 1))) })
		})
	}
}

func churn(t *testing.T, s *site.Site, random *rand.Rand) {
	hosts := []string{"one", "two"}
	servers := []*server.Server{s.Server(hosts[0]), s.Server(hosts[1])}
	device, client := s.Node("device"), s.Node("client")
	template := printers.Where("ppm>=2")
	events, replayed := watch(t, client, template), map[uuid.UUID]lookup.Item{}
	held := map[string]*lookup.Registration{}

	for range 4 {
		for range 40 {
			item := printer(fmt.Sprint("p", random.IntN(8)), fmt.Sprint("ppm=", random.IntN(5)))
			i := random.IntN(len(servers))
			switch op, registration := random.IntN(20), held[item.Name]; {
			case op == 0:
				s.Kill(hosts[i], servers[i])
				servers[i] = s.Server(hosts[i])
			case op == 1:
				s.Cut(s.Host(hosts[i]), s.Host([]string{"device", "client"}[random.IntN(2)]))
			case op == 2:
				s.Block(s.Host("client"), s.Host(hosts[i]))
			case op < 6:
				pass(time.Duration(random.IntN(4000)) * time.Millisecond)
			case registration == nil:
				held[item.Name] = register(t, device, item)
			case op < 10:
				registration.Close()
				delete(held, item.Name)
			default:
				check(t, registration.Edit(t.Context(), lookup.SetAttributes(item.Attributes...)))
			}
		}
		s.Heal()
		pass(3 * term)

		var want []lookup.Item
		for _, name := range slices.Sorted(maps.Keys(held)) {
			if item := held[name].Item(); template.Matches(item) {
				want = append(want, item)
			}
		}
		replay(t, replayed, events.take())
		fromEvents := slices.SortedFunc(maps.Values(replayed), func(a, b lookup.Item) int { return strings.Compare(a.Name, b.Name) })
		for what, got := range map[string][]lookup.Item{"the watch": fromEvents, "a lookup": find(t, client, template)} {
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%s gives\n%v\nbut the device holds\n%v", what, got, want)
			}
		}
	}
}
