package lookup_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// devices registers n printers from hosts of their own, and returns the events of their expiry.
func devices(t *testing.T, s *site.Site, n int, options ...lookup.RegisterOption) (expiries []string) {
	for i := range n {
		register(t, s.Node(fmt.Sprint("d", i)), printer(fmt.Sprint("p", i)), options...)
		expiries = append(expiries, fmt.Sprintf("removed p%d expired", i))
	}
	return expiries
}

func settledWatch(t *testing.T, s *site.Site, host string) *recorder {
	events := watch(t, s.Node(host), printers)
	pass(2 * term)
	events.take()
	return events
}

func unplugServer(s *site.Site) (mend func()) {
	s.Host("server").Unplug()
	return s.Host("server").Plug
}

// isolateServer cuts a cable beyond the switch, so the server keeps its carrier.
func isolateServer(s *site.Site) (mend func()) {
	s.Partition(s.Host("server"))
	return s.Heal
}

func TestServerThatLostEverybodyBlamesNobody(t *testing.T) {
	for name, c := range map[string]struct {
		cut          func(*site.Site) func()
		devices      int
		lease, lasts time.Duration
	}{
		"its cable":                    {unplugServer, 20, term, 13 * time.Second},
		"its cable, with one device":   {unplugServer, 1, term, 13 * time.Second},
		"its cable, with short leases": {unplugServer, 3, time.Second, 4 * time.Second},
		"its cable, for minutes":       {unplugServer, 3, term, 3 * time.Minute},
		"the uplink":                   {isolateServer, 3, term, 13 * time.Second},
		"the uplink, for minutes":      {isolateServer, 3, term, 3 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				s.Server("server")
				devices(t, s, c.devices, lookup.Lease(c.lease))
				distant, local := settledWatch(t, s, "client"), settledWatch(t, s, "server")
				mend := c.cut(s)
				pass(c.lasts)
				mend()
				pass(3 * term)
				distant.wantItemEvents()
				if c.lasts < 30*time.Second {
					local.want()
				}
				if found := find(t, s.Node("late"), printers); len(found) != c.devices {
					t.Errorf("%d of %d devices are listed", len(found), c.devices)
				}
			})
		})
	}
}

func TestDeviceThatDiedDuringTheServersOutageGoes(t *testing.T) {
	for lasts, reason := range map[time.Duration]string{13 * time.Second: "expired", 3 * time.Minute: "lost"} {
		t.Run(reason, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				s.Server("server")
				devices(t, s, 3)
				events := settledWatch(t, s, "client")
				mend := unplugServer(s)
				s.Host("d1").Crash()
				pass(lasts)
				mend()
				pass(term + 6*time.Second) // with the time to connect again
				events.wantItemEvents("removed p1 " + reason)
			})
		})
	}
}

func TestDeadDevicesGoWithinTheBound(t *testing.T) {
	for name, c := range map[string]struct {
		devices int
		watcher string
		killed  bool
		bound   time.Duration
	}{
		"a lone one":                        {1, "server", false, term},
		"all, while a watcher is heard":     {3, "client", false, term},
		"all, and their machines say so":    {3, "server", true, term},
		"all, with nobody left to be heard": {3, "server", false, term + 30*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				s.Server("server")
				expiries := devices(t, s, c.devices)
				events := settledWatch(t, s, c.watcher)
				for i := range c.devices {
					if host := s.Host(fmt.Sprint("d", i)); c.killed {
						host.Kill()
					} else {
						host.Crash()
					}
				}
				pass(c.bound + lateness)
				events.wantItemEvents(expiries...)
			})
		})
	}
}

func TestWatcherThatStayedMissesNothingAfterAnOutage(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		expiries := devices(t, s, 1)
		own := register(t, s.Node("server"), printer("own"))
		events := settledWatch(t, s, "server")
		s.Host("d0").Crash()
		pass(2 * term)
		events.want(expiries...)
		find(t, s.Node("client"), printers)
		pass(2 * time.Second)
		own.Close()
		events.want("removed own cancelled")
	})
}

func TestOutageExtendsNoDetachedItem(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		events := settledWatch(t, s, "server")
		_, err := s.Node("admin").RegisterDetached(t.Context(), printer("guest"), term)
		check(t, err)
		unplugServer(s)
		pass(term + lateness)
		events.want("added guest", "removed guest expired")
	})
}

func copyState(t *testing.T, to, from string) {
	t.Helper()
	check(t, os.RemoveAll(to))
	check(t, os.CopyFS(to, withoutLocks{os.DirFS(from)}))
}

// withoutLocks hides lock files, which hold nothing, and which Windows lets no one read while they are held.
type withoutLocks struct{ fs.FS }

func (w withoutLocks) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "held" || strings.HasSuffix(e.Name(), "lock") }), err
}

func TestWatchSeesADeregistrationRolledBack(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		server, admin := s.Server("server", site.OnDisk), s.Node("admin")
		item, err := admin.RegisterDetached(t.Context(), printer("hp"), 0)
		check(t, err)
		events, backup := settledWatch(t, s, "client"), t.TempDir()
		copyState(t, backup, s.State("server"))
		check(t, admin.Deregister(t.Context(), item.ID))
		events.want("removed hp cancelled")

		s.Kill("server", server)
		copyState(t, s.State("server"), backup)
		s.Server("server", site.OnDisk)
		pass(2 * time.Second)
		wantNames(t, find(t, admin, printers), "hp")
		events.wantItemEvents("added hp")
	})
}

// uses holds ways to use the network. Each returns a function that makes one round trip.
var uses = map[string]func(t *testing.T, client, device *djinn.Node) func(context.Context) error{
	"call": func(_ *testing.T, client, _ *djinn.Node) func(context.Context) error {
		service := client.Service(printers)
		return func(ctx context.Context) error {
			_, err := remote.Call[string](ctx, service, "Who", nil, remote.Idempotent)
			return err
		}
	},
	"space": func(_ *testing.T, client, _ *djinn.Node) func(context.Context) error {
		jobs := space.Of[tuple.Tuple](client.Space("jobs"))
		return func(ctx context.Context) error { return jobs.Write(ctx, tuple.Must("Job", nil)) }
	},
	"bus":                 publishAndReceive,
	"bus between servers": publishAndReceive,
}

func publishAndReceive(t *testing.T, client, device *djinn.Node) func(context.Context) error {
	subscription, err := device.Bus().Subscribe(t.Context(), "news")
	check(t, err)
	return func(ctx context.Context) error {
		if err := client.Bus().Publish(ctx, "news", nil); err != nil {
			return err
		}
		_, err := subscription.Next(ctx)
		return err
	}
}

func TestEverythingRecoversFromAChangeOfAddress(t *testing.T) {
	for name, use := range uses {
		for _, mover := range []string{"client", "device", "server"} {
			for _, delay := range []time.Duration{0, 1200 * time.Millisecond} {
				t.Run(fmt.Sprintf("%s %v after the %s moves", name, delay, mover), func(t *testing.T) {
					onSite(t, func(t *testing.T, s *site.Site) {
						s.Server("server")
						if name == "bus between servers" {
							s.Server("device")
							s.Server("client")
							pass(time.Second)
						}
						device := s.Node("device")
						register(t, device, printer("hp"), whoAreYou("hp"))
						roundTrip := use(t, s.Node("client"), device)
						check(t, roundTrip(t.Context()))
						pass(2 * term)

						moved := time.Now()
						s.Host(mover).Interface("eth0").SetAddrs("10.1.9.9/16")
						pass(delay)
						check(t, roundTrip(t.Context()))
						took := time.Since(moved)
						if took > 3*time.Second+lateness {
							t.Errorf("it took %v", took)
						}
					})
				})
			}
		}
	}
}
