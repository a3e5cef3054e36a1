package lookup_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// lateness is the most by which a lease may outlast its term.
const lateness = 100 * time.Millisecond

func TestMostServicesKilledAtOnce(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("one")
		s.Server("two")
		var nodes []*djinn.Node
		for i := range 10 {
			nodes = append(nodes, s.Node(fmt.Sprint("d", i)))
			register(t, nodes[i], printer(fmt.Sprint("p", i)))
		}
		client := s.Node("client")
		events := watch(t, client, printers)
		pass(3 * term)
		events.take()
		var want []string
		for i := range 8 {
			s.Kill(fmt.Sprint("d", i), nodes[i])
			want = append(want, fmt.Sprintf("removed p%d expired", i))
		}
		pass(term / 2)
		events.want()
		pass(term/2 + lateness)
		events.wantItemEvents(want...)
		wantNames(t, find(t, client, printers), "p8", "p9")
	})
}

func TestCablePulledAndPutBack(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		registration := register(t, s.Node("device"), printer("hp"), lookup.Port("tcp", 631))
		events := watch(t, s.Node("client"), printers)
		events.want("added hp", "synced")
		s.Host("device").Unplug()
		pass(term + lateness)
		events.want("removed hp expired")
		pass(time.Minute)
		s.Host("device").Plug()
		pass(3 * time.Second)
		back := events.take()
		if len(back) != 1 || back[0].Kind != lookup.Added || back[0].ID != registration.ID() || len(back[0].Item.Endpoints) != 1 {
			t.Fatalf("got %+v, want the same item added, with its address", back)
		}
	})
}

func TestHostWakesFromSleep(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		registration := register(t, s.Node("laptop"), printer("hp"), lookup.Lease(time.Hour))
		client := s.Node("client")
		// The registrar forgets the host and its connection; the host's timers notice nothing.
		s.Partition(s.Host("laptop"))
		s.Cut(s.Host("laptop"), s.Host("server"))
		pass(2 * time.Hour)
		wantNames(t, find(t, client, printers))
		s.Heal()
		s.Host("laptop").StepClock(8 * time.Hour)
		pass(2 * time.Second)
		wantNames(t, find(t, client, lookup.ByID(registration.ID())), "hp")
	})
}

func TestClockStepsExpireNothing(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		const since1970 = 30 * 365 * 24 * time.Hour
		hosts := []*memnet.Host{s.Host("server"), s.Host("device"), s.Host("client")}
		for _, host := range hosts {
			host.StepClock(-since1970)
		}
		s.Server("server")
		register(t, s.Node("device"), printer("hp"))
		events := watch(t, s.Node("client"), printers)
		events.take()
		for _, host := range hosts {
			for _, step := range []time.Duration{since1970, -time.Hour} {
				host.StepClock(step)
				pass(2 * term)
			}
		}
		events.want()
	})
}

func TestRestartWithAnEarlierClockStillTakesOver(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		first := s.Node("device")
		register(t, first, printer("hp", "run=1"))
		events := watch(t, s.Node("client"), printers)
		events.take()
		s.Kill("device", first)
		s.Host("device").StepClock(-24 * time.Hour)
		second := register(t, s.Node("device"), printer("hp", "run=2"))
		pass(3 * term)
		events.want("changed hp")
		check(t, second.Err())
	})
}

func TestServicesStartFirstAndOutlastALongOutage(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		client := s.Node("client")
		registration := register(t, s.Node("device", djinn.NoPeers()), printer("hp"), whoAreYou("hp"))
		events := watch(t, client, printers)
		pass(time.Minute)
		events.want()
		server := s.Server("server")
		pass(time.Second)
		events.wantItemEvents("added hp")
		service := client.Service(printers)
		wantAnswer(t, service, "hp")

		s.Kill("server", server)
		pass(10 * term)
		events.want("stale")
		wantAnswer(t, service, "hp") // from the last view
		s.Server("server")
		pass(3 * term)
		events.want("synced")
		wantNames(t, find(t, client, printers), "hp")
		check(t, registration.Err())
	})
}

func TestOneOfTwoRegistrarsKilledThenBothRestartedEmpty(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		one, two := s.Server("one"), s.Server("two")
		var names []string
		for i := range 5 {
			names = append(names, fmt.Sprint("p", i))
			register(t, s.Node(fmt.Sprint("d", i)), printer(names[i]))
		}
		client := s.Node("client")
		events := watch(t, client, printers)
		pass(2 * term)
		events.take()

		s.Host("one").Crash()
		one.Close()
		for range 30 {
			wantNames(t, find(t, client, printers), names...)
			pass(time.Second)
		}
		events.want()

		s.Kill("two", two)
		s.Host("one").Restart()
		s.Server("one")
		s.Server("two")
		pass(3 * time.Second)
		registrars, _ := client.Finder().Current()
		if len(registrars) != 2 {
			t.Fatalf("%d registrars are in reach", len(registrars))
		}
		for _, registrar := range registrars {
			items, _, err := lookup.NewProxy(registrar).Lookup(t.Context(), printers, 10)
			check(t, err)
			wantNames(t, items, names...)
		}
		pass(5 * term)
		events.wantItemEvents()
	})
}

func TestAnotherHostsDockerAddressIsLeftOut(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		for _, host := range []string{"device", "client"} {
			s.Host(host).Attach("docker0", nil, "172.17.0.1/16")
		}
		register(t, s.Node("device"), printer("hp"), lookup.Port("tcp", 631), whoAreYou("hp"))
		client := s.Node("client")
		got := find(t, client, printers)[0].Addrs("tcp")
		if want := []string{s.Host("device").Addr().String() + ":631"}; !slices.Equal(got, want) {
			t.Errorf("addresses are %v, want %v", got, want)
		}
		wantAnswer(t, client.Service(printers), "hp")
	})
}

func TestFourAddressesSwallowPackets(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		item := printer("hp")
		for i := range 4 {
			item.Endpoints = append(item.Endpoints, lookup.Endpoint{Protocol: lookup.ProtocolDjinn, Addr: fmt.Sprintf("10.1.200.%d:9", i+1)})
		}
		register(t, s.Node("device"), item, whoAreYou("hp"))
		start := time.Now()
		wantAnswer(t, s.Node("client").Service(printers), "hp")
		if took := time.Since(start); took < time.Second || took > 2*time.Second {
			t.Errorf("connected after %v", took)
		}
	})
}

func TestServiceGainsALinkAndChangesAddress(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Host("device").Unplug()
		s.Server("device")
		registration := register(t, s.Node("device"), printer("hp"), whoAreYou("hp"))
		local, client := watch(t, s.Node("device"), printers), s.Node("client")
		local.want("added hp", "synced")
		service := client.Service(printers)
		for _, step := range []struct {
			move func()
			addr string
		}{
			{s.Host("device").Plug, "10.1.0."},
			{func() { s.Host("device").Interface("eth0").SetAddrs("10.1.9.9/16") }, "10.1.9.9:"},
		} {
			step.move()
			pass(5 * time.Second)
			got := local.take()
			if len(got) != 1 || got[0].Kind != lookup.Changed || got[0].ID != registration.ID() || !strings.HasPrefix(got[0].Item.Addrs("")[0], step.addr) {
				t.Fatalf("got %+v, want one change to %s", got, step.addr)
			}
			wantAnswer(t, service, "hp")
		}
	})
}

func TestNoRegistrarDiffersFromNoMatch(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.SetFaults(memnet.Faults{NoMulticast: true})
		s.Server("server")
		_, err := s.Node("client").Lookup(t.Context(), printers)
		wantError(t, err, lookup.ErrNoRegistrar, "eth0")
		wantNames(t, find(t, s.Node("client", djinn.Locator("server")), printers))
	})
}

func TestWatcherGetsExactlyTheDifference(t *testing.T) {
	for name, interrupt := range map[string]func(*testing.T, *site.Site, func()){
		"history kept": func(*testing.T, *site.Site, func()) {},
		"history trimmed": func(t *testing.T, s *site.Site, _ func()) {
			noise := register(t, s.Node("noise"), lookup.Item{Types: []string{"noise"}})
			for i := range 300 {
				check(t, noise.Edit(t.Context(), lookup.SetAttributes(tuple.Must("N", tuple.Fields{"n": i, "pad": strings.Repeat("x", 60_000)}))))
			}
		},
		"empty restart": func(_ *testing.T, _ *site.Site, restart func()) { restart() },
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				server, device := s.Server("server"), s.Node("device")
				register(t, device, printer("stays"))
				goes, changes := register(t, device, printer("goes")), register(t, device, printer("changes"))
				events := watch(t, s.Node("client"), printers)
				pass(2 * term)
				events.take()

				s.Host("client").Unplug()
				pass(term)
				goes.Close()
				check(t, changes.Edit(t.Context(), lookup.AddAttributes(printer("", "v=2").Attributes...)))
				register(t, device, printer("comes"))
				interrupt(t, s, func() {
					s.Kill("server", server)
					s.Server("server")
				})
				s.Host("client").Plug()
				pass(2 * term)
				reason := "lost"
				if name == "history kept" {
					reason = "cancelled"
				}
				events.wantItemEvents("removed goes "+reason, "changed changes", "added comes")
			})
		})
	}
}

func TestWatcherMeetsRestoredOldData(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		server, admin, client := s.Server("server", site.OnDisk), s.Node("admin"), s.Node("client")
		detach := func(item lookup.Item) lookup.Item {
			kept, err := admin.RegisterDetached(t.Context(), item, 0)
			check(t, err)
			return kept
		}
		detach(printer("same"))
		detach(printer("edited", "v=1"))
		deleted := detach(printer("deleted"))
		backup := t.TempDir()
		copyState(t, backup, s.State("server"))

		detach(printer("edited", "v=2"))
		detach(printer("newer"))
		check(t, admin.Deregister(t.Context(), deleted.ID))
		events := watch(t, client, printers)
		events.take()

		s.Kill("server", server)
		copyState(t, s.State("server"), backup)
		s.Server("server", site.OnDisk)
		pass(2 * term)
		events.wantItemEvents("added deleted", "changed edited", "removed newer lost")
	})
}

func TestWatcherThatNeverReads(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		device, slow := s.Node("device"), s.Node("slow")
		register(t, slow, lookup.Item{Types: []string{"lamp"}, Name: "own"})
		busy := register(t, device, printer("busy"))
		resume, seen := make(chan struct{}), make(chan []lookup.Event)
		go func() {
			ctx, cancel := context.WithTimeout(t.Context(), 10*term)
			defer cancel()
			var events []lookup.Event
			for event := range slow.Watch(ctx, printers) {
				<-resume
				events = append(events, event)
			}
			seen <- events[:len(events)-1]
		}()
		other := watch(t, s.Node("other"), printers)
		other.take()

		const changes = 400 // together past what a cache keeps for its watchers
		for i := range changes {
			check(t, busy.Edit(t.Context(), lookup.SetAttributes(tuple.Must("N", tuple.Fields{"n": i, "pad": strings.Repeat("x", 60_000)}))))
			if got := len(other.take()); got != 1 {
				t.Fatalf("another watcher got %d events for change %d", got, i)
			}
		}
		pass(3 * term)
		wantNames(t, find(t, device, lookup.Type("lamp")), "own")
		close(resume)
		events := <-seen
		if got, want := describe(events), []string{"added busy", "synced", "changed busy", "synced"}; !slices.Equal(got, want) {
			t.Fatalf("the slow watcher got %d events, want %q", len(got), want)
		}
		if n, _ := events[2].Item.Field("n"); n.String() != fmt.Sprint(changes-1) {
			t.Errorf("the slow watcher ended at change %v", n)
		}
	})
}

func TestClonedStateDirectory(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("one")
		s.Server("two")
		original := register(t, s.Node("original"), printer("hp"), lookup.Port("tcp", 631))
		events := watch(t, s.Node("client"), printers)
		events.take()
		copyState(t, s.State("clone"), s.State("original"))
		clone := register(t, s.Node("clone"), printer("hp"), lookup.Port("tcp", 631))
		pass(10 * term)
		wantError(t, original.Err(), lookup.ErrSuperseded, "original (10.1.", "clone (10.1.")
		check(t, clone.Err())
		events.want("changed hp")
	})
}

func TestOneServiceSeenEveryWayIsOneResult(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		for i, name := range []string{"one", "two", "device", "client"} {
			s.Host(name).Attach("eth1", s.LAN("second"), fmt.Sprintf("10.2.0.%d/16", i+1), fmt.Sprintf("fd00::%d/64", i+1))
		}
		s.Server("one")
		s.Server("two")
		register(t, s.Node("device"), printer("hp"), lookup.Port("tcp", 631))
		client := s.Node("client")
		items := find(t, client, printers)
		wantNames(t, items, "hp")
		if len(items[0].Endpoints) != 3 {
			t.Errorf("endpoints are %v", items[0].Endpoints)
		}
		watch(t, client, printers).want("added hp", "synced")
	})
}
