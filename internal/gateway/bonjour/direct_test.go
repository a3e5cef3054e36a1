package bonjour_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/gateway/bonjour"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

func direct(r rig, host string) bonjour.Direct { return bonjour.Direct{Client: r.Node(host).Client} }

func TestFindWithNoServer(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.printer("hp", "fast", "ppm=30")
		r.printer("canon", "slow", "ppm=8")
		pass(time.Minute)
		source := direct(r, "desk")
		for _, c := range []struct {
			template lookup.Template
			takes    time.Duration
			want     []string
		}{
			{printers, 600 * time.Millisecond, []string{"fast", "slow"}},
			{lookup.Type("_IPP._tcp.local.").Where("ppm>=20"), 600 * time.Millisecond, []string{"fast"}},
			{lookup.Type("_ssh._tcp"), 1500 * time.Millisecond, nil},
		} {
			start := time.Now()
			equal(t, c.template.String(), itemNames(must(source.Lookup(t.Context(), c.template))), c.want...)
			equal(t, "time on the simulated clock", []time.Duration{time.Since(start)}, c.takes)
			pass(5 * time.Second)
		}
	})
}

// A responder is silent about what it multicast in the last second, and its one-shot answer has no room for all.
func TestFindWaitsForWhatATruncatedAnswerLeftOut(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		const old = 60
		host, source := r.responder("hp"), direct(r, "desk")
		for i := range old {
			must(host.Publish(dnssd.Instance{Name: fmt.Sprint("old", i), Type: ipp, Port: 631}))
		}
		pass(time.Minute)
		must(host.Publish(dnssd.Instance{Name: "young", Type: ipp, Port: 631, Unique: true}))
		pass(50 * time.Millisecond)
		if found := must(source.Lookup(t.Context(), printers)); len(found) != old+1 {
			t.Errorf("found %d of %d", len(found), old+1)
		}
	})
}

func TestBrowsingTellsOfAServerThatRefused(t *testing.T) {
	key := filepath.Join(t.TempDir(), "site.key")
	if err := os.WriteFile(key, []byte(secure.NewKey().Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, func(t *testing.T, r rig) {
		var told atomic.Int32
		source := direct(r, "desk")
		source.Refused = func() { told.Add(1) }
		r.record(source.Watch(t.Context(), printers)).after(time.Minute)
		equal(t, "told with no server", []int32{told.Load()}, 0)
		r.Server("hub", func(c *server.Config) { c.Security.KeyFile = key })
		if _, err := source.Lookup(t.Context(), printers); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("with nothing to find: %v", err)
		}
		r.printer("hp", "open")
		pass(time.Minute)
		equal(t, "with a device", itemNames(must(source.Lookup(t.Context(), printers))), "open")
		equal(t, "told by Lookup", []int32{told.Swap(0)}, 1)
		r.record(source.Watch(t.Context(), printers)).after(time.Minute)
		equal(t, "told by Watch", []int32{told.Load()}, 1)
	})
}

func TestWatchWithNoServerAndThenOne(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		desk, hall := r.printer("hp", "desk", "ok=yes"), r.printer("canon", "hall", "ok=yes")
		pass(time.Minute)
		events := r.record(direct(r, "mac").Watch(t.Context(), printers.Where("ok=yes")))
		if got := events.after(2 * time.Second); len(got) != 3 || got[2] != "synced" {
			t.Fatalf("at first: %q", got)
		}
		if err := desk.Update(dnssd.Instance{Name: "desk", Type: ipp, Port: 631, Text: []string{"ok=no"}}); err != nil {
			t.Fatal(err)
		}
		equal(t, "updated", events.after(time.Second), "removed desk unmatched")
		hall.Close()
		equal(t, "after a goodbye", events.after(2*time.Second), "removed hall cancelled")

		r.register(r.Server("hub", exports(ipp)).Node(), ipp, "registered", "ok=yes")
		equal(t, "an item that is exported too", events.after(time.Minute), "added registered")
	})
}

func TestWhatCountsAsImported(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		node := r.Node("desk")
		imported := func() (types []string) {
			pass(5 * time.Second)
			for _, name := range []string{ipp, ipp + "/_color", "_ssh._tcp", "_djinn._tcp", "lamp"} {
				if bonjour.Imported(t.Context(), node.Client, lookup.Type(name)) {
					types = append(types, name)
				}
			}
			return types
		}
		equal(t, "with no server", imported())
		r.Server("a", imports("_IPP._tcp.local"))
		equal(t, "with one type", imported(), ipp)
		r.Server("b", imports("all"))
		equal(t, "with all", imported(), ipp, "_ssh._tcp")
	})
}
