package lookup_test

import (
	"slices"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
)

// A machine with no clock of its own boots with a wrong time, and learns the right one a little later.
func TestHistoryOutlastsABootWithTheWrongTime(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for name, wrong := range map[string]time.Duration{"hours behind": -5 * time.Hour, "decades behind": -29 * year, "years ahead": 10 * year} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				var want []time.Time
				hub, node := s.Server("hub", site.OnDisk, noStore), s.Node("device")
				visit := func(name string) {
					pass(time.Minute)
					check(t, register(t, node, printer(name)).Close())
					want = append(want, time.Now())
					pass(time.Minute)
				}
				restart := func(step time.Duration) {
					check(t, hub.Close())
					s.Host("hub").StepClock(step)
					hub = s.Server("hub", site.OnDisk, noStore)
				}
				wantTimes := func(when string) {
					t.Helper()
					got := findGone(t, node, printers).Events
					if !slices.EqualFunc(got, want, func(e lookup.PastEvent, at time.Time) bool { return e.Time.Sub(at).Abs() <= time.Second }) {
						t.Fatalf("%s: got %v, want the times %v", when, got, want)
					}
				}
				visit("earlier")
				restart(wrong)
				visit("before")
				if wrong < 0 {
					wantTimes("with the wrong time")
				}
				s.Host("hub").StepClock(-wrong)
				visit("after")
				wantTimes("with the right time")

				pass(2 * time.Hour)
				restart(0)
				pass(time.Minute)
				wantTimes("after another start")
			})
		})
	}
}

func TestHistoryKeepsItsTimesAcrossAPause(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", noStore)
		node := s.Node("device")
		check(t, register(t, node, printer("hp")).Close())
		went := time.Now()
		pass(time.Hour)
		s.Host("hub").StepClock(8 * time.Hour)
		s.Host("device").StepClock(8 * time.Hour)
		pass(2 * time.Minute)
		if got := findGone(t, node, printers).Events[0].Time; got.Sub(went).Abs() > time.Second {
			t.Errorf("it went at %v, and the history says %v", went, got)
		}
	})
}
