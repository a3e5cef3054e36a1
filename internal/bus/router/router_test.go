package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

// A wan has the LANs a, b and c, with unicast between them. LAN a has the servers a1 and a2, and so on.
type wan struct {
	*site.Site
	t       *testing.T
	clients map[string]*bus.Client // one beside each server
	routers int
}

func onWAN(t *testing.T, test func(*testing.T, *wan)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &wan{Site: site.New(t), t: t, clients: map[string]*bus.Client{}}
		for _, pair := range []string{"ab", "bc", "ca"} {
			w.Route(w.LAN(pair[:1]), w.LAN(pair[1:]))
			for _, host := range []string{pair[:1] + "1", pair[:1] + "2"} {
				w.Host(host, w.LAN(pair[:1]))
				w.Server(host, func(config *server.Config) { config.Bus.KeepBytes = 2 << 20 })
				w.clients[host] = bustest.Attach(w.Site, host, host)
			}
		}
		time.Sleep(2 * time.Second)
		test(t, w)
	})
}

// route starts a router between two servers, on a host of its own, which it returns.
func (w *wan) route(local, far string, config Config) *memnet.Host {
	w.routers++
	host := w.Host(fmt.Sprint("router", w.routers), w.LAN(local[:1]))
	config.Local, config.Logger = w.Node(host.Name(), djinn.Locator(local)).Finder(), w.Logger(host.Name())
	farFinder := w.Node(host.Name(), djinn.Locator(far)).Finder()
	ended := make(chan error)
	go func() { ended <- ToDjinn(w.Context(host.Name()), config, farFinder) }()
	w.t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			w.t.Errorf("a router ended with %v", err)
		}
	})
	return host
}

// subscribe also gives the routers the time to hear of it.
func (w *wan) subscribe(host, pattern string, options ...bus.SubscribeOption) *bus.Subscription {
	defer time.Sleep(time.Second)
	return bustest.Subscribe(w.t, w.clients[host], pattern, options...)
}

func TestOnlyWhatIsAllowedAndWantedCrosses(t *testing.T) {
	onWAN(t, func(t *testing.T, w *wan) {
		w.route("a1", "b1", Config{Export: []string{"public.>", "*.news"}, Import: []string{"order.*"}})
		a, b := w.clients["a2"], w.clients["b2"]
		news := w.subscribe("b2", "*.news")
		bustest.Publish(t, a, "public.unwanted", 1, 10)
		bustest.Publish(t, a, "public.news", 1, 10)
		bustest.Expect(t, news, 1, 10)
		if crossed := bustest.Stats(t, w.clients["b1"]).Published; crossed != 10 {
			t.Errorf("%d messages crossed, want 10", crossed)
		}

		atB := w.subscribe("b2", ">")
		bustest.Publish(t, a, "secret.x", 1, 10)
		bustest.Publish(t, a, "order.new", 1, 10)
		bustest.Publish(t, a, "public.x.y", 11, 20)
		bustest.Expect(t, atB, 11, 20)
		bustest.ExpectNothing(t, atB)

		atA := w.subscribe("a2", ">")
		bustest.Publish(t, b, "public.x", 1, 10)
		bustest.Publish(t, b, "order.new", 11, 20)
		bustest.Expect(t, atA, 11, 20)
		bustest.ExpectNothing(t, atA)
	})
}

func TestACycleNeitherLoopsNorDuplicatesNorKeepsWantsAlive(t *testing.T) {
	onWAN(t, func(t *testing.T, w *wan) {
		for _, ends := range [][2]string{{"a1", "b2"}, {"b1", "c2"}, {"c1", "a2"}, {"a2", "b1"}} {
			w.route(ends[0], ends[1], Config{})
		}
		plain := []*bus.Subscription{w.subscribe("a2", "n"), w.subscribe("b1", "n"), w.subscribe("c1", "n")}
		workers := []*bus.Subscription{w.subscribe("c1", "n", bus.Share("w")), w.subscribe("c2", "n", bus.Share("w"))}
		bustest.Publish(t, w.clients["a1"], "n", 1, 1000)
		for _, s := range plain {
			bustest.Expect(t, s, 1, 1000)
			bustest.ExpectNothing(t, s)
		}
		one, _ := bustest.Drain(t, workers[0])
		other, _ := bustest.Drain(t, workers[1])
		if all := slices.Sorted(slices.Values(append(one, other...))); len(all) != 1000 || len(slices.Compact(all)) != 1000 {
			t.Errorf("the workers got %d and %d", len(one), len(other))
		}
		for _, s := range append(plain, workers...) {
			bustest.Must(t, s.Close())
		}
		time.Sleep(time.Second)
		for host, c := range w.clients {
			if stats := bustest.Stats(t, c); len(stats.Subscriptions) > 0 || stats.Published+stats.Received != 1000 {
				t.Errorf("%s has %+v", host, stats)
			}
		}
	})
}

func TestRequestsCrossTwoRoutersAndRepliesIgnoreFilters(t *testing.T) {
	onWAN(t, func(t *testing.T, w *wan) {
		w.route("a1", "b1", Config{Export: []string{"echo.>"}})
		w.route("c1", "b2", Config{Import: []string{"echo.>"}})
		bustest.Echo(t, w.clients["c2"], "echo.here")
		time.Sleep(time.Second)
		for n := range 3 {
			bustest.Ask(t, w.clients["a2"], "echo.here", n)
		}
		if _, err := w.clients["a2"].Request(bustest.Context(t), "echo.nowhere", nil); !errors.Is(err, bus.ErrNoListeners) {
			t.Errorf("got %v", err)
		}
	})
}

func TestLossBehindARouterIsRepairedThere(t *testing.T) {
	onWAN(t, func(t *testing.T, w *wan) {
		w.route("a1", "b1", Config{})
		s := w.subscribe("b2", "n")
		w.LAN("b").SetFaults(memnet.Faults{Loss: 0.2})
		bustest.Publish(t, w.clients["a1"], "n", 1, 5000)
		bustest.Expect(t, s, 1, 5000)
		upstream, downstream := bustest.Stats(t, w.clients["a1"]), bustest.Stats(t, w.clients["b1"])
		if upstream.Delivered != 5000 || upstream.Repairs != 0 || downstream.Repairs == 0 {
			t.Errorf("upstream %+v\ndownstream %+v", upstream, downstream)
		}
	})
}

func TestARouterResumesAfterAnOutageOrPassesOnItsLoss(t *testing.T) {
	onWAN(t, func(t *testing.T, w *wan) {
		host := w.route("b1", "a1", Config{Import: []string{"n"}})
		s, unrelated := w.subscribe("b2", "n"), w.subscribe("b2", "other")
		outage := func(first, last int) {
			w.Partition(host)
			time.Sleep(10 * time.Second)
			bustest.PublishPadded(t, w.clients["a1"], "n", first, last, strings.Repeat("x", 1000))
			w.Heal()
			time.Sleep(20 * time.Second)
		}
		outage(1, 500)
		bustest.Expect(t, s, 1, 500)
		outage(501, 3500)
		if got, lost := bustest.Drain(t, s); len(got)+lost != 3000 || lost == 0 {
			t.Errorf("it got %d messages and was told of %d lost", len(got), lost)
		}
		bustest.ExpectNothing(t, unrelated)
	})
}
