package lookup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/lookup/peer"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func aboutPeers(p memnet.Packet) bool {
	return !p.Stream && bytes.Contains(p.Data, []byte("_djinn-peer"))
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

func TestPeersAnswerQueriesAndCalls(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		a, desk := s.Node("a"), s.Node("desk")
		if took := timed(func() { register(t, a, printer("fast", "ppm=30", "Location.room=201"), whoAreYou("fast")) }); took > 300*time.Millisecond {
			t.Errorf("Register took %v", took)
		}
		wantNames(t, find(t, desk, printers), "fast")
		register(t, a, printer("slow", "ppm=8"), whoAreYou("slow"))
		laser := register(t, s.Node("b"), lookup.Item{Types: []string{"printer/laser"}, Name: "laser"}, lookup.Port("ipp", 631))
		check(t, laser.Wait(t.Context()))

		wantNames(t, find(t, desk, printers), "fast", "laser", "slow")
		wantNames(t, find(t, a, printers.Where("ppm>=20")), "fast")
		wantNames(t, find(t, desk, lookup.Type("printer/laser")), "laser")
		byID := find(t, desk, lookup.ByID(laser.ID()))
		if want := s.Host("b").Addr().String() + ":631"; len(byID) != 1 || !slices.Equal(byID[0].Addrs("ipp"), []string{want}) {
			t.Errorf("got %v, want only the address %s", byID, want)
		}
		if items, total, err := desk.LookupN(t.Context(), printers, 0); err != nil || len(items) != 0 || total != 3 {
			t.Errorf("counting gave %v, %d, %v", items, total, err)
		}
		if rooms, err := desk.BrowseValues(t.Context(), printers, "Location.room"); err != nil || !slices.Equal(rooms, []lookup.Tally{{Name: "201", Items: 1}}) {
			t.Errorf("browsing gave %v, %v", rooms, err)
		}
		wantAnswer(t, desk.Service(printers.Where("ppm<20")), "slow")
	})
}

func TestPeersCarryRemoteEvents(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		jams := events.NewSource[int]("Jams")
		defer jams.Close()
		register(t, s.Node("a"), printer("a"), lookup.Handler(jams.Methods()))
		subscription, err := events.Subscribe[int](t.Context(), s.Node("desk").Service(printers), "Jams")
		check(t, err)
		defer subscription.Close()
		check(t, jams.Emit(7))
		for event, err := range subscription.Events(t.Context()) {
			if err != nil || event.Value != 7 {
				t.Errorf("got %v, %v", event, err)
			}
			break
		}
	})
}

func TestPeersGiveTheEventsThatAServerGives(t *testing.T) {
	for _, served := range []bool{true, false} {
		t.Run(fmt.Sprint("server=", served), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				if served {
					s.Server("hub")
				}
				a, b := s.Node("a"), s.Node("b")
				first := register(t, a, printer("first", "ppm=30"))
				w := watch(t, s.Node("desk"), printers.Where("ppm>=20"))
				pass(time.Second)
				w.want("added first", "synced")
				for _, ppm := range []string{"31", "32", "5", "40"} {
					check(t, first.Edit(t.Context(), lookup.SetAttributes(printer("", "ppm="+ppm).Attributes...)))
				}
				w.want("changed first", "changed first", "removed first unmatched", "added first")
				register(t, b, printer("second", "ppm=20"))
				w.want("added second")
				// Clean ends take no time to be seen.
				if took := timed(func() {
					check(t, first.Close())
					w.want("removed first cancelled")
					check(t, b.Close())
					w.want("removed second cancelled")
				}); took != 0 {
					t.Errorf("that took %v", took)
				}
				register(t, a, printer("first", "ppm=30"))
				pass(time.Minute)
				w.want("added first")
			})
		})
	}
}

func TestASilentPeerGoesWithinItsLease(t *testing.T) {
	type fault struct{ begin, end func(*memnet.Host) }
	for name, f := range map[string]fault{
		"killed":    {begin: (*memnet.Host).Kill},
		"frozen":    {(*memnet.Host).Pause, (*memnet.Host).Resume},
		"unplugged": {(*memnet.Host).Unplug, (*memnet.Host).Plug},
	} {
		for _, lease := range []time.Duration{300 * time.Millisecond, term, time.Minute} {
			t.Run(fmt.Sprint(name, "/", lease), func(t *testing.T) {
				onSite(t, func(t *testing.T, s *site.Site) {
					a := s.Node("a")
					register(t, a, printer("lasting"), lookup.Lease(time.Hour))
					w := watch(t, s.Node("desk"), printers)
					pass(time.Second)
					register(t, a, printer("brief"), lookup.Lease(lease))
					pass(3 * lease)
					w.want("added lasting", "synced", "added brief")
					f.begin(s.Host("a"))
					pass(lease / 2)
					w.want()
					pass(lease/2 + time.Millisecond)
					w.want("removed brief expired")
					if f.end != nil {
						f.end(s.Host("a"))
						pass(term)
						w.want("added brief")
					}
				})
			})
		}
	}
}

func TestAServerThatComesAndGoesCausesNoEvents(t *testing.T) {
	for name, stop := range map[string]func(*site.Site){
		"stopped": func(*site.Site) {}, "killed": func(s *site.Site) { s.Host("hub").Kill() },
		"power cut": func(s *site.Site) { s.Host("hub").Crash() },
	} {
		for _, stay := range []time.Duration{100 * time.Millisecond, 3 * time.Second, 5200 * time.Millisecond, 12 * time.Second, time.Minute} {
			t.Run(fmt.Sprint(name, "/", stay), func(t *testing.T) {
				onSite(t, func(t *testing.T, s *site.Site) {
					register(t, s.Node("a"), printer("a"), whoAreYou("a"))
					register(t, s.Node("b"), printer("b"), lookup.Lease(time.Second))
					desk := s.Node("desk")
					w := watch(t, desk, printers)
					pass(time.Second)
					w.wantItemEvents("added a", "added b")
					for range 2 {
						hub := s.Server("hub", site.OnDisk)
						pass(stay)
						stop(s)
						hub.Close()
						pass(stay)
						if name == "power cut" {
							s.Host("hub").Restart()
						}
					}
					pass(time.Minute)
					w.wantItemEvents()
					wantAnswer(t, desk.Service(printers.Where("name=a")), "a")
				})
			})
		}
	}
}

func TestWhatEndsDuringAnOutageStaysGone(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		hub, killed := s.Server("hub", site.OnDisk), s.Node("killed")
		register(t, killed, printer("killed"))
		closed := register(t, s.Node("closed"), printer("closed"))
		_, err := s.Node("admin").RegisterDetached(t.Context(), printer("detached"), 0)
		check(t, err)
		w := watch(t, s.Node("desk"), printers)
		w.wantItemEvents("added closed", "added detached", "added killed")

		s.Kill("hub", hub)
		pass(2 * time.Second)
		check(t, closed.Close())
		s.Kill("killed", killed)
		pass(time.Minute)
		// No peer answers for the detached item, so the view stays stale.
		w.want("stale", "removed closed cancelled", "removed killed expired")
		s.Server("hub", site.OnDisk)
		pass(time.Minute)
		w.want("synced")
	})
}

func TestADeviceIsFoundSoonAfterTheServerHasDied(t *testing.T) {
	for name, die := range map[string]func(*memnet.Host){"killed": (*memnet.Host).Kill, "power cut": (*memnet.Host).Crash} {
		for _, later := range []time.Duration{0, 3 * time.Second, time.Hour} {
			t.Run(fmt.Sprint(name, "/", later), func(t *testing.T) {
				onSite(t, func(t *testing.T, s *site.Site) {
					s.Server("hub")
					register(t, s.Node("old"), printer("old"))
					w := watch(t, s.Node("desk"), printers)
					w.want("added old", "synced")
					die(s.Host("hub"))
					pass(later)
					pass(2*time.Second - timed(func() { register(t, s.Node("new"), printer("new")) }))
					w.wantItemEvents("added new")
					wantNames(t, find(t, s.Node("laptop"), printers), "new", "old")
				})
			})
		}
	}
}

func TestPeerLookupCostsNothingBesideAServer(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		early := s.Node("early")
		register(t, early, printer("early"))
		watch(t, early, printers)
		s.Server("hub")
		pass(time.Minute)

		tap := s.Tap(aboutPeers)
		var took []time.Duration
		for host, options := range map[string][]djinn.Option{"with": nil, "without": {djinn.NoPeers()}} {
			node := s.Node(host, options...)
			took = append(took, timed(func() { find(t, node, printers) }))
			register(t, node, printer(host))
			watch(t, node, printers)
		}
		pass(10 * time.Minute)
		if packets := tap.Packets(); len(packets) > 0 || took[0] != took[1] {
			t.Errorf("%d packets about peers; first results after %v", len(packets), took)
		}
		for _, host := range []string{"with", "early"} {
			if got, want := s.Host(host).Sockets(), s.Host("without").Sockets(); got != want {
				t.Errorf("%s has %d sockets, and a node that opts out %d", host, got, want)
			}
		}
	})
}

func TestOptingOutOfPeers(t *testing.T) {
	for name, option := range map[string]djinn.Option{"--no-peers": djinn.NoPeers(), "locator": djinn.Locator("hub")} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				s.Host("hub")
				register(t, s.Node("open"), printer("open"))
				node := s.Node("shy", option)
				tap := s.Tap(func(p memnet.Packet) bool {
					return p.From.Name() == "shy" && (aboutPeers(p) || name == "locator" && !p.Stream)
				})
				pass(time.Second)
				before := s.Host("shy").Sockets()
				register(t, node, printer("shy"))
				_, err := node.Lookup(t.Context(), printers)
				wantError(t, err, lookup.ErrNoRegistrar, name)
				wantNames(t, find(t, s.Node("desk"), printers), "open")
				if now := s.Host("shy").Sockets(); now != before || len(tap.Packets()) > 0 {
					t.Errorf("it sent %d packets, and has %d sockets in place of %d", len(tap.Packets()), now, before)
				}
			})
		})
	}
}

func TestPeersKeepToTheirGroups(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		mover := s.Node("mover", djinn.Group("lab"))
		register(t, mover, printer("mover"))
		register(t, s.Node("both", djinn.Group("lab", "office")), printer("both"))
		office := s.Node("office", djinn.Group("office"))
		wantNames(t, find(t, office, printers), "both")
		wantNames(t, find(t, s.Node("all", djinn.Group("*")), printers), "both", "mover")
		_, err := s.Node("public").Lookup(t.Context(), printers)
		wantError(t, err, lookup.ErrNoRegistrar)

		check(t, mover.Finder().SetGroups("office"))
		pass(time.Second)
		wantNames(t, find(t, office, printers), "both", "mover")
		wantNames(t, find(t, s.Node("lab", djinn.Group("lab")), printers), "both")
	})
}

func TestNoMatchIsToldFromNobodyThere(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		desk := s.Node("desk")
		await := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := desk.Await(ctx, printers, 1)
			return err
		}
		_, err := desk.Lookup(t.Context(), printers)
		wantError(t, err, lookup.ErrNoRegistrar, "no peer answered", "djinn serve")
		wantError(t, await(), lookup.ErrNoRegistrar, "no peer answered")

		lamp := register(t, s.Node("lamp"), lookup.Item{Types: []string{"lamp"}})
		wantNames(t, find(t, desk, printers))
		if err := await(); !errors.Is(err, lookup.ErrNoMatch) || errors.Is(err, lookup.ErrNoRegistrar) {
			t.Errorf("waiting gave %v", err)
		}
		_, err = desk.RegisterDetached(t.Context(), printer("kept"), 0)
		wantError(t, err, lookup.ErrNoRegistrar, "needs a server", "djinn serve")
		wantError(t, desk.Deregister(t.Context(), lamp.ID()), lookup.ErrNoRegistrar, "djinn serve")
	})
}

// blockOnceHeard lets a reader hear a host's next datagram, but not connect to it.
func blockOnceHeard(s *site.Site, reader, host string, prompt func()) {
	s.SetFaults(memnet.Faults{Delay: 10 * time.Millisecond})
	tap := s.Tap(func(p memnet.Packet) bool { return !p.Stream && p.From.Name() == host })
	prompt()
	for i := 0; i < 1000 && len(tap.Packets()) == 0; i++ {
		pass(time.Millisecond)
	}
	s.Block(s.Host(reader), s.Host(host))
}

// slowServer has a node hear the hub's announcement at once, and get no connection for a while.
func slowServer(s *site.Site, host string, delay time.Duration) (node *djinn.Node) {
	blockOnceHeard(s, host, "hub", func() { node = s.Node(host) })
	time.AfterFunc(delay, s.Heal)
	return node
}

func TestRegisterWaitsForAServerThatIsSlowToConnect(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub")
		pass(time.Minute)
		if took := timed(func() { register(t, slowServer(s, "a", time.Second), printer("a")) }); took < time.Second {
			t.Errorf("Register returned after %v, before the server had the item", took)
		}
		wantNames(t, find(t, s.Node("desk"), printers), "a")
	})
}

func TestPeersDoNotSayNoMatchForASlowServer(t *testing.T) {
	prepare := func(t *testing.T, s *site.Site) {
		s.Server("hub")
		register(t, s.Node("a"), printer("a"))
		s.Partition(s.Host("lamp"))
		register(t, s.Node("lamp"), lookup.Item{Types: []string{"lamp"}})
		s.Heal()
		s.Block(s.Host("hub"), s.Host("lamp"))
		pass(time.Minute)
	}
	t.Run("its first answers are lost", func(t *testing.T) {
		onSite(t, func(t *testing.T, s *site.Site) {
			prepare(t, s)
			s.Block(s.Host("hub"), s.Host("desk"))
			time.AfterFunc(800*time.Millisecond, s.Heal)
			wantNames(t, find(t, s.Node("desk"), printers), "a")
		})
	})
	t.Run("it connects late", func(t *testing.T) {
		onSite(t, func(t *testing.T, s *site.Site) {
			prepare(t, s)
			wantNames(t, find(t, slowServer(s, "desk", 1800*time.Millisecond), printers), "a")
		})
	})
	t.Run("it connects too late", func(t *testing.T) {
		onSite(t, func(t *testing.T, s *site.Site) {
			prepare(t, s)
			_, err := slowServer(s, "desk", 2500*time.Millisecond).Lookup(t.Context(), printers)
			wantError(t, err, lookup.ErrNoRegistrar)
			pass(time.Second)
		})
	})
}

func TestALookupJustAfterTheServersDeathMissesNothing(t *testing.T) {
	for later := time.Duration(0); later <= 300*time.Millisecond; later += 50 * time.Millisecond {
		t.Run(later.String(), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				hub, desk := s.Server("hub"), s.Node("desk")
				sensors(t, s, 0, 10)
				register(t, desk, lookup.Item{Types: []string{"sensor"}, Name: "own"})
				pass(time.Minute)
				s.Kill("hub", hub)
				pass(later)
				if items := find(t, desk, lookup.Type("sensor")); len(items) != 11 {
					t.Errorf("found %d of 11", len(items))
				}
			})
		})
	}
}

func TestAWatchStopsDiallingAPeerOfAnotherType(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		register(t, s.Node("lamp"), lookup.Item{Types: []string{"lamp"}})
		pass(time.Minute)
		var w *recorder
		blockOnceHeard(s, "desk", "lamp", func() { w = watch(t, s.Node("desk"), printers) })
		register(t, s.Node("a"), printer("a"))
		pass(10 * time.Minute)
		w.wantItemEvents("added a")
		lamp := s.Host("lamp").Addr()
		tap := s.Tap(func(p memnet.Packet) bool {
			return p.Stream && p.From.Name() == "desk" && p.Target.Addr() == lamp
		})
		s.Heal()
		if pass(time.Minute); len(tap.Packets()) > 0 {
			t.Errorf("the lamp was sent %d packets", len(tap.Packets()))
		}
	})
}

func TestAReaderDialsOnlyThePeersOfItsType(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		// More types than one DNS-SD instance has subtypes.
		many := s.Node("many")
		for i := range 70 {
			register(t, many, lookup.Item{Types: []string{fmt.Sprint("type", i)}, Name: "one"})
		}
		changing := register(t, s.Node("changing"), lookup.Item{Types: []string{"lamp"}, Name: "changing"})
		register(t, s.Node("a"), printer("a"))
		desk := s.Node("desk")
		tap := s.Tap(func(p memnet.Packet) bool { return p.Stream && p.From.Name() != "desk" && p.From.Name() != "a" })
		w := watch(t, desk, printers)
		wantNames(t, find(t, desk, printers), "a")
		if pass(time.Minute); len(tap.Packets()) > 0 {
			t.Errorf("%s was dialled", tap.Packets()[0].From.Name())
		}
		check(t, changing.Update(t.Context(), func(item *lookup.Item) { item.Types = []string{"printer"} }))
		w.want("added a", "synced", "added changing")
		for i := range 70 {
			wantNames(t, find(t, desk, lookup.Type(fmt.Sprint("type", i))), "one")
		}
	})
}

func TestAPeerThatMovesStaysInAWatch(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		register(t, s.Node("a"), printer("a"), whoAreYou("a"))
		desk := s.Node("desk")
		w := watch(t, desk, printers)
		pass(4 * time.Second)
		w.want("added a", "synced")
		s.Host("a").Interface("eth0").SetAddrs("10.1.9.9/16")
		pass(3 * time.Second)
		w.want("changed a")
		pass(time.Minute)
		w.want()
		wantAnswer(t, desk.Service(printers), "a")
	})
}

func TestAPeerCannotPoseAsPartOfAServer(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		a := s.Node("a")
		register(t, a, printer("a"))
		register(t, a, lookup.Item{Types: []string{"djinn.store"}, Name: "store"})
		wantNames(t, find(t, s.Node("desk"), lookup.Template{}), "a")
	})
}

// sensors starts nodes on ten hosts, each with one item.
func sensors(t *testing.T, s *site.Site, from, to int) {
	done := make(chan error)
	for i := from; i < to; i++ {
		node := s.Node(fmt.Sprint("rack", i%10), djinn.Interfaces("eth0"))
		go func() {
			_, err := node.Register(t.Context(), lookup.Item{Types: []string{"sensor"}, Name: fmt.Sprint(i)}, lookup.RandomID())
			done <- err
		}()
	}
	for range to - from {
		check(t, <-done)
	}
}

func TestLookupListsFiftyPeersOverASlowNetwork(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		sensors(t, s, 0, 50)
		s.SetFaults(memnet.Faults{Delay: 2 * time.Millisecond, Jitter: 20 * time.Millisecond})
		var items []lookup.Item
		if took := timed(func() { items = find(t, s.Node("desk"), lookup.Type("sensor")) }); len(items) != 50 || took > 150*time.Millisecond {
			t.Errorf("found %d in %v", len(items), took)
		}
	})
}

func TestTooManyPeersCallForAServer(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		hub, desk := s.Server("hub"), s.Node("desk")
		sensors(t, s, 0, peer.MaxPeers+1)
		register(t, s.Node("a"), printer("a"))
		w := watch(t, desk, lookup.Type("sensor"))
		w.take()
		before := s.Host("desk").Sockets()
		s.Kill("hub", hub)
		pass(900 * time.Millisecond)
		w.want("stale")
		if now := s.Host("desk").Sockets(); now > before {
			t.Errorf("the watcher went from %d sockets to %d", before, now)
		}
		wantNames(t, find(t, desk, printers), "a")
		_, err := desk.Lookup(t.Context(), lookup.Type("sensor"))
		wantError(t, err, lookup.ErrNoRegistrar, "more than 256 peers", "djinn serve")
		if errors.Is(err, remote.ErrUnreachable) || strings.Contains(err.Error(), "no peer answered") {
			t.Errorf("got %v", err)
		}
	})
}
