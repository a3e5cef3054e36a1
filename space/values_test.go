package space_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// watchValues returns a function that checks what the watch yields next, as "name=value" words or "missed".
func watchValues(t *testing.T, in *space.Space, names ...string) (expect func(...string)) {
	yielded := make(chan string, 100)
	go func() {
		for changes, err := range space.WatchValues(t.Context(), in, names...) {
			var words []string
			for _, v := range changes {
				words = append(words, fmt.Sprintf("%s=%.8s", v.Name, v.Value))
			}
			if errors.Is(err, events.ErrMissed) {
				words = []string{"missed"}
			} else if err != nil {
				words = []string{err.Error()}
			}
			yielded <- strings.Join(words, " ")
		}
	}()
	return func(wanted ...string) {
		t.Helper()
		time.Sleep(30 * time.Second)
		var got []string
		for len(yielded) > 0 {
			got = append(got, <-yielded)
		}
		if !slices.Equal(got, wanted) {
			t.Fatalf("the watch gave %q, want %q", got, wanted)
		}
	}
}

func setValue(t *testing.T, in *space.Space, name string, value any) {
	t.Helper()
	must(t, space.NewRegister[any](in, name).Set(t.Context(), value))
}

func TestAWatchGivesTheValuesAndThenEachChange(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		bench, watched := s.Node("a").Space("bench"), s.Node("b").Space("bench")
		setValue(t, bench, "volts", 3)
		all, mode := watchValues(t, watched), watchValues(t, watched, "mode")
		all("volts=3")
		mode("")
		setValue(t, bench, "mode", "a")
		setValue(t, bench, "mode", "b")
		setValue(t, bench, "never", nil)
		setValue(t, bench, "volts", nil)
		setValue(t, bench, "amps", 1)
		must(t, bench.Write(t.Context(), tuple.Must("Set", tuple.Fields{"name": "mode"})))
		must(t, bench.Delete(t.Context()))
		setValue(t, bench, "mode", "c")
		all("mode=a", "mode=b", "volts=", "amps=1", "amps= mode=", "mode=c")
		mode("mode=a", "mode=b", "mode=", "mode=c")

		setValue(t, bench, "mode", strings.Repeat("x", tuple.MaxSize-16))
		mode("missed", "mode=xxxxxxxx")
	})
}

func TestAWatchLastsThroughRestartsAndSaysWhatItMissed(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		bench := s.Node("a").Space("bench")
		expect := watchValues(t, s.Node("b").Space("bench"))
		expect()
		hub := s.Server("hub", site.OnDisk)
		expect("")
		setValue(t, bench, "kept", 1)
		setValue(t, bench, "gone", 1)
		s.Kill("hub", hub)
		s.Server("hub", site.OnDisk)
		setValue(t, bench, "n", 1)
		expect("kept=1", "gone=1", "n=1")

		s.Host("b").Pause()
		time.Sleep(time.Minute)
		setValue(t, bench, "n", 2)
		setValue(t, bench, "n", 3)
		setValue(t, bench, "gone", nil)
		s.Host("b").Resume()
		expect("missed", "gone= n=3")

		s.Host("b").Pause()
		time.Sleep(time.Minute)
		s.Host("b").Resume()
		expect("missed", "")
	})
}

func TestValuesAreListedAcrossPages(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		bench := s.Node("a").Space("bench")
		for _, name := range strings.Fields("e c a d b") {
			setValue(t, bench, name, strings.Repeat(name, 300_000))
		}
		names := ""
		for _, v := range of(space.Values(t.Context(), bench)).get(t) {
			names += v.Name + v.Value.String()[:1]
		}
		want(t, of(names, nil), "aabbccddee")
	})
}

func TestAGapWithNoChangeDoesNotUnsetAWatchedRegister(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		bench := s.Node("a").Space("bench")
		setValue(t, bench, "level", 1)
		var seen []string
		for n, err := range space.NewRegister[int](s.Node("b").Space("bench"), "level").Watch(t.Context()) {
			if seen = append(seen, fmt.Sprint(n, errors.Is(err, events.ErrMissed))); len(seen) == 3 {
				break
			} else if err == nil {
				s.Host("b").Pause()
				time.Sleep(time.Minute)
				s.Host("b").Resume()
			} else {
				time.AfterFunc(30*time.Second, func() { setValue(t, bench, "level", 2) })
			}
		}
		synctest.Wait() // The watcher may hear of the value before its writer has an answer.
		want(t, of(strings.Join(seen, ", "), nil), "1 false, 0 true, 2 false")
	})
}

func TestARegisterIsWatchedInItsType(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		level := space.NewRegister[int](s.Node("a").Space("bench"), "level")
		var seen []int
		for n, err := range level.Watch(t.Context()) {
			if must(t, err); n == 2 {
				break
			}
			seen = append(seen, n)
			must(t, level.Set(t.Context(), n+1))
		}
		want(t, of(fmt.Sprint(seen), nil), "[0 1]")
	})
}
