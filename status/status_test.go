package status_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/build"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/status"
	"github.com/djinn/djinn/tuple"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func scope(name string) lookup.Item { return lookup.Item{Types: []string{"scope"}, Name: name} }

// check returns the report, which must have exactly one problem with each of the phrases.
func check(t *testing.T, node *djinn.Node, phrases ...string) status.Report {
	t.Helper()
	report := must(status.Check(t.Context(), node))
	matches := func(p status.Problem, phrase string) bool {
		return strings.Contains(p.Detail, phrase) && p.Remedy != ""
	}
	if !slices.EqualFunc(report.Problems, phrases, matches) || report.OK != (len(phrases) == 0) {
		t.Fatalf("got %+v, want the problems %q", report, phrases)
	}
	return report
}

func TestAHealthySiteShowsWhatNobodyMeantToGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		node := s.Node("bench")
		must(node.Register(t.Context(), scope("here")))
		must(node.Register(t.Context(), scope("closed"))).Close()
		must(0, must(node.Register(t.Context(), scope("broken"))).CloseBecause("check failed: no route"))
		must(0, node.Space("jobs").Write(t.Context(), tuple.Must("Job", tuple.Fields{"n": 1})))

		r := check(t, node)
		got := fmt.Sprintln(r.Servers[0].Host, r.Servers[0].Version, r.Stores[0].Available, r.Stores[0].Reachable, r.Stores[0].Leader,
			r.Counts.Services, *r.Counts.StoreCounts, len(r.Missing), r.Missing[0].Item.Name, r.Notes)
		if want := "hub " + build.Version() + " true 1 hub 1 {1 1 0 0} 1 broken []\n"; got != want {
			t.Errorf("got %swant %s", got, want)
		}
	})
}

func TestEachProblemIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		node := s.Node("bench")
		must(s.Node("device").Register(t.Context(), scope("a peer's")))
		if r := check(t, node, "no server is in reach"); r.Counts.Services != 1 {
			t.Errorf("peers hold %d services", r.Counts.Services)
		}

		hub := s.Server("hub")
		s.Server("spare", func(c *server.Config) { c.Store.Off, c.Limits.Items = true, 20 })
		time.Sleep(5 * time.Second)
		check(t, node)
		must(0, node.Space("jobs.failed").Write(t.Context(), tuple.Must("Job", tuple.Fields{"n": 1})))
		must(0, node.Space("jobs #2.failed").Write(t.Context(), tuple.Must("Job", tuple.Fields{"n": 1})))
		must(0, node.Space("jobs").Write(t.Context(), tuple.Must("Job", tuple.Fields{"n": 2})))
		failing := check(t, node, `given up on 1 of the tuples of space "jobs #2"`, `given up on 1 of the tuples of space "jobs"`)
		if failing.Counts.Spaces != 2 {
			t.Errorf("two spaces and their failures count as %d", failing.Counts.Spaces)
		}
		remedies := fmt.Sprint(failing.Problems)
		if !strings.Contains(remedies, "delete jobs.failed'") || strings.Contains(remedies, "delete jobs #2") {
			t.Errorf("a shell would delete the wrong space: %s", remedies)
		}

		time.Sleep(time.Second) // The spare learns that the store, now written to, is no longer provisional.
		s.Kill("hub", hub)
		time.Sleep(time.Minute)
		if r := check(t, node, "the server on hub went missing", `no server keeps store "default"`); r.Counts.StoreCounts != nil || r.Stores[0].Available {
			t.Errorf("a store that is down gives %+v", r)
		}

		for range 10 {
			must(0, must(node.Register(t.Context(), scope("loose"))).CloseBecause("cable"))
		}
		for i := range 16 {
			must(node.Register(t.Context(), scope(fmt.Sprint(i))))
		}
		s.Host("spare").StepClock(time.Minute)
		check(t, node, "the clock on spare is 1m0s ahead", "% of its limit", "went missing", `scope "loose" has gone 10 times`, "no server keeps")
	})
}

func TestAHungServerIsAProblemBeforeItsLeaseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		s.Server("spare", func(c *server.Config) { c.Store.Off = true })
		time.Sleep(time.Minute)
		if r := check(t, s.Node("narrow", djinn.Locator(s.Host("hub").Addr().String()))); len(r.Notes) != 1 {
			t.Errorf("a server that is only not looked for gives the notes %q", r.Notes)
		}
		s.Host("spare").Pause()
		defer s.Host("spare").Resume()
		check(t, s.Node("bench"), "the server on spare is listed, but does not answer")
	})
}
