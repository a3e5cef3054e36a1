package lookup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

func readHistory(t *testing.T, node *djinn.Node, template lookup.Template, options lookup.HistoryOptions) lookup.History {
	t.Helper()
	h, err := lookup.ReadHistory(t.Context(), node.Client, template, options)
	check(t, err)
	return h
}

func findGone(t *testing.T, node *djinn.Node, template lookup.Template) lookup.History {
	t.Helper()
	h, err := lookup.FindGone(t.Context(), node.Client, template, lookup.HistoryOptions{})
	check(t, err)
	return h
}

// wantPast checks how each event begins, spelled as kind, name, reason and detail.
func wantPast(t *testing.T, h lookup.History, want ...string) {
	t.Helper()
	var got []string
	for _, e := range h.Events {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(e.Kind, e.Item.Name+e.Server, e.Reason, e.Detail)), " "))
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func noStore(config *server.Config) { config.Store.Off = true }

func TestHistoryAndWatchesExplainEachDeparture(t *testing.T) {
	for _, servers := range [][]string{{"hub"}, {"hub", "spare", "third"}} {
		t.Run(fmt.Sprint(len(servers)), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				for i, host := range servers {
					s.Host(host).StepClock(time.Duration(i) * 7 * time.Minute)
					s.Server(host, noStore)
				}
				device, doomed, client := s.Node("device"), s.Node("doomed"), s.Node("client")
				pass(5 * time.Second)
				began, events := time.Now(), watch(t, client, printers)
				step := func(err error) {
					check(t, err)
					pass(time.Second)
				}
				closed, failed := register(t, device, printer("closed")), register(t, device, printer("failed", "ppm=1"))
				step(failed.Update(t.Context(), func(item *lookup.Item) { *item = withID(printer("failed", "ppm=2"), item) }))
				step(closed.Close())
				step(failed.CloseBecause("check failed:\n\x1b[2J" + strings.Repeat("é", 1000)))
				detached, err := device.RegisterDetached(t.Context(), printer("detached"), 0)
				step(err)
				step(device.Deregister(t.Context(), detached.ID))
				register(t, doomed, printer("killed"))
				s.Kill("doomed", doomed)
				pass(2 * term)

				departures := []string{
					"removed closed cancelled closed by its holder on device", `removed failed cancelled check failed:\n\x1b[2Jéé`,
					"removed detached cancelled deregistered by ", "removed killed expired its holder on doomed was silent for 10s",
				}
				h := readHistory(t, client, printers, lookup.HistoryOptions{Since: began})
				wantPast(t, h, "added closed", "added failed", "changed failed", departures[0], departures[1],
					"added detached", departures[2], "added killed", departures[3])
				wantPast(t, findGone(t, client, lookup.Template{}), departures...)
				for i, e := range h.Events {
					if closedOrDeregistered := i == 3 || i == 6; e.Deliberate != closedOrDeregistered {
						t.Errorf("%s %s: deliberate is %v", e.Kind, e.Item.Name, e.Deliberate)
					}
				}
				if ppm, _ := h.Events[2].Previous.Field("ppm"); ppm.String() != "1" || len(h.Events[4].Detail) > 512 {
					t.Errorf("the change is from ppm=%v, and the long detail has %d bytes", ppm, len(h.Events[4].Detail))
				}
				for i, live := range events.take()[1:] {
					past := h.Events[i]
					// Of several servers, any may be the first to tell a watcher of a deregistration.
					if live.Kind != past.Kind || live.Time.Sub(past.Time).Abs() > time.Second || live.Detail != past.Detail && past.ID != detached.ID {
						t.Errorf("the watch had %+v, and the history has %+v", live, past)
					}
				}
			})
		})
	}
}

func withID(item lookup.Item, of *lookup.Item) lookup.Item {
	item.ID = of.ID
	return item
}

func TestHistoryIsNarrowedAndPaged(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", noStore)
		node := s.Node("device")
		register(t, node, printer("slow", "ppm=5"))
		fast := register(t, node, printer("fast", "ppm=50"))
		pass(time.Hour)
		check(t, fast.Update(t.Context(), func(item *lookup.Item) { *item = withID(printer("fast", "ppm=6"), item) }))
		check(t, fast.Close())
		all := []string{"started hub", "added slow", "added fast", "changed fast", "removed fast"}

		wantPast(t, readHistory(t, node, lookup.Template{}, lookup.HistoryOptions{}), all...)
		wantPast(t, readHistory(t, node, lookup.Where("ppm>20"), lookup.HistoryOptions{}), "started hub", "added fast", "changed fast")
		wantPast(t, readHistory(t, node, printers, lookup.HistoryOptions{Since: time.Now().Add(-time.Minute), NoChanges: true}), "removed fast")
		if own := readHistory(t, node, lookup.Template{}, lookup.HistoryOptions{All: true}); !own.Events[1].Item.Is("djinn.registrar") {
			t.Errorf("All gives %+v", own.Events)
		}
		var paged lookup.History
		for page, options := (lookup.History{More: true}), (lookup.HistoryOptions{Limit: 2}); page.More; options.Until = page.Events[0].Time {
			page = readHistory(t, node, printers, options)
			paged.Events = append(page.Events, paged.Events...)
		}
		wantPast(t, paged, all...)

		wantPast(t, findGone(t, node, printers), "removed fast")
		register(t, node, printer("fast", "ppm=99"))
		wantPast(t, findGone(t, node, lookup.Where("ppm<10")))

		for phrase, options := range map[string]lookup.HistoryOptions{
			"in the future": {Since: time.Now().Add(time.Hour)}, "ends before": {Since: time.Now(), Until: time.Now().Add(-time.Hour)}, "-1 entries": {Limit: -1},
		} {
			_, err := lookup.ReadHistory(t.Context(), node.Client, printers, options)
			wantError(t, err, remote.ErrInvalid, phrase)
		}
	})
}

func TestHistoryTellsWhatWentWhileTheServerWasDown(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		hub := s.Server("hub", site.OnDisk, noStore)
		node := s.Node("device")
		register(t, node, printer("stays"))
		goes := register(t, node, printer("goes"))
		check(t, hub.Close())
		pass(time.Minute)
		check(t, goes.Close())
		s.Server("hub", site.OnDisk, noStore)
		pass(time.Minute)
		wantPast(t, readHistory(t, node, printers, lookup.HistoryOptions{}), "started hub", "added stays", "added goes",
			"stopped hub shut down", "started hub", "removed goes expired went while the server was down")
	})
}

func TestOneServersTroubleIsNoServicesHistory(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", noStore)
		device, client := s.Node("device"), s.Node("client")
		hp := register(t, device, printer("hp"))
		pass(time.Minute)
		since := lookup.HistoryOptions{Since: time.Now()}
		s.Server("late", noStore)
		pass(time.Minute)
		s.Cut(s.Host("device"), s.Host("late"))
		pass(time.Minute)
		wantPast(t, findGone(t, client, printers))
		s.Heal()
		pass(time.Minute)
		wantPast(t, readHistory(t, client, printers, since), "started late")
		check(t, hp.Close())
		wantPast(t, readHistory(t, client, printers, since), "started late", "removed hp cancelled")
	})
}

func TestAServerThatJoinsABusySiteHidesNoEvent(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", noStore)
		device, client := s.Node("device"), s.Node("client")
		for i := range 30 {
			register(t, device, printer(fmt.Sprint("p", i)))
		}
		check(t, register(t, device, printer("gone")).Close())
		pass(time.Minute)
		s.Server("late", noStore)
		pass(time.Minute)
		wantPast(t, readHistory(t, client, printers, lookup.HistoryOptions{Limit: 3}), "added gone", "removed gone", "started late")

		// It loses every item, and none has gone.
		s.Cut(s.Host("device"), s.Host("late"))
		pass(time.Minute)
		h, err := lookup.FindGone(t.Context(), client.Client, printers, lookup.HistoryOptions{Limit: 1})
		check(t, err)
		wantPast(t, h, "removed gone")
	})
}

func TestPeersGiveDetailsAndNoHistory(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		hp, client := register(t, s.Node("device"), printer("hp")), s.Node("client")
		events := watch(t, client, printers)
		pass(3 * time.Second)
		check(t, hp.CloseBecause("out of toner"))
		if got := events.take(); !slices.ContainsFunc(got, func(e lookup.Event) bool { return e.Detail == "out of toner" }) {
			t.Errorf("the watch had %+v", got)
		}
		_, err := lookup.ReadHistory(t.Context(), client.Client, printers, lookup.HistoryOptions{})
		wantError(t, err, lookup.ErrNoRegistrar, "only a server keeps a history")
	})
}

func TestHistorySaysWhenAServersRecordIsLeftOut(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", noStore)
		spare := s.Server("spare", noStore)
		old := s.Node("old")
		want := func(node *djinn.Node, note string) {
			t.Helper()
			for _, h := range []lookup.History{readHistory(t, node, printers, lookup.HistoryOptions{}), findGone(t, node, printers)} {
				if h.Partial != (note != "") || len(h.Notes) != min(len(note), 1) || !strings.Contains(strings.Join(h.Notes, ""), note) {
					t.Fatalf("partial is %v with the notes %q, want %q", h.Partial, h.Notes, note)
				}
			}
		}
		pass(time.Minute)
		want(old, "")
		want(s.Node("new"), "")

		s.Host("spare").Pause()
		want(s.Node("newer"), "partial: the server on spare is listed")
		want(old, "partial: the server on spare")
		pass(time.Minute)
		want(old, "partial: the server on spare went missing")
		s.Host("spare").Resume()
		pass(time.Minute)
		want(old, "")

		s.Kill("spare", spare)
		s.Host("spare").Restart()
		replacement := s.Server("spare", noStore)
		pass(time.Minute)
		want(old, "")
		check(t, replacement.Close())
		pass(time.Second)
		want(old, "")
		addr := s.Host("spare").Addr().String()
		want(s.Node("told", djinn.Locator(s.Host("hub").Addr().String(), addr)), "partial: the server at "+addr)
	})
}

func TestAHolderHearsAtOnceOfADeregistration(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", noStore)
		s.Server("spare", noStore)
		device := s.Node("device")
		goes, stays := register(t, device, printer("goes"), lookup.Lease(time.Hour)), register(t, device, printer("stays"))
		check(t, device.Deregister(t.Context(), goes.ID()))
		pass(10 * time.Millisecond)
		wantError(t, goes.Err(), remote.ErrDenied, "deregistered by")
		check(t, stays.Err())
		wantPast(t, findGone(t, device, printers), "removed goes cancelled deregistered by")

		// A new connection is told of it again, which is nothing to the item's next run.
		again := register(t, device, printer("goes"))
		s.Host("device").CutConnections()
		pass(time.Minute)
		check(t, again.Err())
	})
}
