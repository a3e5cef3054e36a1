package lookup_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/lookup/registrar"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

func callError(t *testing.T, target remote.Target) error {
	_, err := remote.Call[string](t.Context(), target, "Who", nil)
	return err
}

func TestServiceSticksToItsItem(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		client := s.Node("client")
		service := client.Service(printers)
		wantError(t, callError(t, service), lookup.ErrNoRegistrar)
		s.Server("server")
		wantError(t, callError(t, service), lookup.ErrNoMatch)
		wantError(t, callError(t, service), remote.ErrUnreachable)

		first := s.Node("first")
		register(t, first, printer("a"), whoAreYou("a"))
		wantAnswer(t, service, "a")
		register(t, s.Node("second"), printer("b"), whoAreYou("b"))
		wantAnswer(t, service, "a")
		pass(time.Second)
		wantError(t, callError(t, client.Service(printers)), lookup.ErrAmbiguous, `"a"`, `"b"`)

		first.Close()
		pass(time.Second)
		wantError(t, callError(t, service), lookup.ErrNoMatch, "no longer")
		register(t, s.Node("third", djinn.State(s.State("first"))), printer("a"), whoAreYou("a, moved"))
		wantAnswer(t, service, "a, moved")
		pass(10 * time.Minute) // the cache and the connection go idle
		wantAnswer(t, service, "a, moved")
	})
}

func TestAnyFailsOver(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		other := map[string]string{"a": "b", "b": "a"}
		for name := range other {
			register(t, s.Node(name), printer(name), whoAreYou(name))
		}
		service := s.Node("client").Service(printers).Any()
		chosen, err := service.Item(t.Context())
		check(t, err)
		wantAnswer(t, service, chosen.Name)
		s.Host(chosen.Name).Crash()
		wantAnswer(t, service, other[chosen.Name])
		start := time.Now()
		wantAnswer(t, service, other[chosen.Name])
		if took := time.Since(start); took > 0 {
			t.Errorf("the next call took %v", took)
		}
	})
}

func TestCallThatMayHaveRunIsNotRepeated(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		var runs atomic.Int32
		register(t, s.Node("device"), printer("hp"), lookup.Handler(remote.Methods{
			"Who": remote.Func(func(context.Context, struct{}) (string, error) {
				runs.Add(1)
				s.Cut(s.Host("device"), s.Host("client"))
				return "", nil
			}),
		}))
		wantError(t, callError(t, s.Node("client").Service(printers).Any()), remote.ErrOutcomeUnknown)
		if runs.Load() != 1 {
			t.Errorf("it ran %d times", runs.Load())
		}
	})
}

func TestItemWithoutMethods(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		node := s.Node("device")
		register(t, node, printer("hp"), lookup.Port("tcp", 631))
		wantError(t, callError(t, node.Service(printers)), remote.ErrNoMethod, "offers no methods")
	})
}

func TestHostedServiceIsReachedOverTheRegistrarsConnection(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		started := s.Server("server", func(c *server.Config) { c.Advertise = "192.0.2.1:9" })
		client := s.Node("client", djinn.Locator("server"))
		stats, err := remote.Call[registrar.Stats](t.Context(), client.Service(lookup.ByID(started.ID())), "Stats", nil)
		if err != nil || stats.Items == 0 {
			t.Errorf("got %+v, %v", stats, err)
		}
	})
}

func TestCacheFilterAndDiscard(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		device := s.Node("device")
		good := register(t, device, printer("good"))
		register(t, device, printer("bad"))
		register(t, device, printer("unsure"))
		var decided atomic.Bool
		cache, err := s.Node("client").NewCache(printers, lookup.Filter(func(it lookup.Item) (bool, error) {
			if it.Name == "unsure" && !decided.Load() {
				return false, errors.New("not yet")
			}
			return it.Name != "bad", nil
		}))
		check(t, err)
		defer cache.Close()
		check(t, cache.Synced(t.Context()))
		wantNames(t, cache.Lookup(lookup.Template{}), "good")
		pass(term)
		decided.Store(true)
		pass(term)
		wantNames(t, cache.Lookup(lookup.Template{}), "good", "unsure")
		wantNames(t, cache.Lookup(lookup.Where("name=unsure")), "unsure")

		cache.Discard(good.ID())
		wantNames(t, cache.Lookup(lookup.Template{}), "unsure")
		pass(term + lateness)
		wantNames(t, cache.Lookup(lookup.Template{}), "good", "unsure")
		check(t, good.Update(t.Context(), func(it *lookup.Item) { it.Name = "bad" }))
		pass(0)
		wantNames(t, cache.Lookup(lookup.Template{}), "unsure")
	})
}

func TestClosedNodeRefusesWork(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		node := s.Node("device")
		registration := register(t, node, printer("hp"), whoAreYou("hp"))
		wantAnswer(t, node.Service(printers), "hp")
		check(t, node.Close())
		check(t, node.Close())
		wantError(t, registration.Err(), remote.ErrClosed)
		_, err := node.Register(t.Context(), printer("hp"))
		wantError(t, err, remote.ErrClosed)
		_, err = node.Lookup(t.Context(), printers)
		wantError(t, err, remote.ErrClosed)
		wantError(t, callError(t, node.Service(printers)), remote.ErrClosed)
		if open := s.Host("device").Sockets(); open != 0 {
			t.Errorf("%d sockets are still open", open)
		}
		wantNames(t, find(t, s.Node("client"), printers))
	})
}

func TestOnlyAServiceWithNoUsableMethodIsRefused(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", noStore)
		type stats struct{ Counts map[int]int }
		bad := remote.Func(func(context.Context, struct{}) (stats, error) { return stats{}, nil })
		good := remote.Func(func(context.Context, struct{}) (int, error) { return 1, nil })
		node, source := s.Node("device"), events.NewSource[stats]("Changed")
		defer source.Close()
		for name, c := range map[string]struct {
			sets    []remote.Methods
			refused bool
		}{
			"alone":           {[]remote.Methods{{"Stats": bad}}, true},
			"a source":        {[]remote.Methods{source.Methods()}, true},
			"beside another":  {[]remote.Methods{{"Stats": bad, "Level": good}}, false},
			"beside a source": {[]remote.Methods{source.Methods(), {"Level": good}}, false},
		} {
			_, err := node.Register(t.Context(), printer(name), lookup.Handler(c.sets...))
			if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "counts") {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}
