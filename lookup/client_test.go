package lookup_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

func TestRegisterFindWatchCall(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		client := s.Node("client")
		events := watch(t, client, printers.Where("ppm>=20"))
		events.want("synced")

		registration := register(t, s.Node("device"), printer("hp", "ppm=30", "Location.room=201"), lookup.Port("tcp", 631), whoAreYou("hp"))
		items := find(t, client, printers.Where("ppm>=20", "Location.room=201"))
		wantNames(t, items, "hp")
		if got, want := items[0].Addrs(""), []string{s.Host("device").Addr().String() + ":631"}; !slices.Equal(got, want) {
			t.Errorf("addresses are %v, want %v", got, want)
		}
		if where, _ := lookup.Attribute[lookup.Location](items[0]); where.Room != "201" {
			t.Errorf("the location is %+v", where)
		}
		wantNames(t, find(t, client, printers.Where("ppm>30")))
		wantAnswer(t, client.Service(printers), "hp")
		events.want("added hp")

		check(t, registration.Edit(t.Context(), lookup.AddAttributes(tuple.Of(lookup.Comment{Comment: "new"})...)))
		events.want("changed hp")
		check(t, registration.Edit(t.Context(), lookup.AddAttributes(tuple.Of(lookup.Comment{Comment: "new"})...)))
		events.want()
		check(t, registration.Edit(t.Context(), lookup.SetAttributes()))
		events.want("removed hp unmatched")
		check(t, registration.Update(t.Context(), func(it *lookup.Item) { it.Attributes = printer("", "ppm=40").Attributes }))
		events.want("added hp")
		pass(5 * term)
		events.want()
		registration.Close()
		events.want("removed hp cancelled")
		wantError(t, registration.Err(), remote.ErrClosed)
	})
}

func TestTemplates(t *testing.T) {
	item := lookup.Item{Types: []string{"printer/laser", "scanner"}, Name: "HP 3", Attributes: []tuple.Tuple{
		tuple.Must("Tray", tuple.Fields{"size": "A4", "sheets": 500}),
		tuple.Must("Tray", tuple.Fields{"size": "A3", "sheets": 50}),
		tuple.Must("Location/Indoor", tuple.Fields{"room": "201"}),
	}}
	for _, c := range []struct {
		template lookup.Template
		want     bool
	}{
		{lookup.Template{}, true},
		{lookup.Type("printer", "scanner"), true},
		{lookup.Type("printer/laser"), true},
		{lookup.Type("print"), false},
		{lookup.Type("printer", "fax"), false},
		{lookup.ByID(uuid.New()), false},
		{lookup.Where("name~^HP"), true},
		{lookup.Where("Location.room=201"), true},
		{lookup.Where("Tray.room=201"), false},
		{lookup.Where("size=A3", "sheets>100"), true},
		{lookup.Where("Tray.size=A3", "Tray.sheets>100"), false},
		{lookup.Where("Tray.size=A4", "Tray.sheets>100"), true},
		{lookup.Type("").Having(tuple.Type("Tray").Where("size=A3"), tuple.Type("Tray").Where("size=A4")), true},
		{lookup.Type("").Having(tuple.Like(lookup.Location{Room: "202"})), false},
		{lookup.Where("colour!=no"), false},
	} {
		if got := c.template.Matches(item); got != c.want || c.template.Err() != nil {
			t.Errorf("%v matches: %v, want %v", c.template, got, c.want)
		}
	}
}

func TestJSON(t *testing.T) {
	id := uuid.MustParse("00000000-0000-0000-0000-000000000001")
	got, err := json.Marshal([]lookup.Event{
		{Kind: lookup.Added, ID: id, Item: lookup.Item{ID: id, Types: []string{"lamp"}}}, {Kind: lookup.Synced},
	})
	want := fmt.Sprintf(`[{"event":"added","id":"%s","item":{"id":"%[1]s","types":["lamp"],"name":"","endpoints":[],"attributes":[]}},{"event":"synced"}]`, id)
	if err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestBadInputIsRefusedByName(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		node := s.Node("device")
		for phrase, item := range map[string]lookup.Item{
			"at least one service type": {Name: "x"},
			"bad service type":          {Types: []string{"a b"}},
			"HOST:PORT":                 {Types: []string{"a"}, Endpoints: []lookup.Endpoint{{Protocol: "tcp", Addr: "nowhere"}}},
			"attribute 1":               {Types: []string{"a"}, Attributes: tuple.Of(42)},
		} {
			_, err := node.Register(t.Context(), item)
			wantError(t, err, remote.ErrInvalid, phrase)
		}
		_, err := node.Register(t.Context(), printer("big", "text="+strings.Repeat("x", lookup.MaxItemSize)))
		wantError(t, err, remote.ErrLimit, "item size")
		register(t, node, printer("big")) // the failure left nothing claimed

		_, err = node.Lookup(t.Context(), lookup.Where("name~("))
		wantError(t, err, remote.ErrInvalid)
		_, err = node.Lookup(t.Context(), lookup.Where(slices.Repeat([]string{"a=1"}, 40)...).Where(slices.Repeat([]string{"b=1"}, 40)...))
		wantError(t, err, remote.ErrLimit, "conditions")
		_, _, err = node.LookupN(t.Context(), printers, -1)
		wantError(t, err, remote.ErrInvalid)
	})
}

func TestItemLimit(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server", func(c *server.Config) { c.Limits.Items = 8 })
		node := s.Node("device")
		first := register(t, node, printer("first"))
		var err error
		for i := 0; err == nil && i < 10; i++ {
			_, err = node.Register(t.Context(), printer(fmt.Sprint(i)))
		}
		wantError(t, err, remote.ErrLimit, "items")
		check(t, first.Update(t.Context(), func(it *lookup.Item) { it.Name = "still mine" }))
	})
}

func TestIDsAreStablePerStateTypeAndName(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		first, second := s.Node("device"), s.Node("device")
		named, unnamed := register(t, first, printer("hp")), register(t, first, printer(""), lookup.Port("tcp", 631))
		if unnamed.Item().Name != "device" {
			t.Errorf("an unnamed item is called %q", unnamed.Item().Name)
		}
		_, err := second.Register(t.Context(), printer("hp"))
		wantError(t, err, remote.ErrInvalid, "--name")
		_, err = second.Register(t.Context(), lookup.Item{ID: named.ID(), Types: []string{"x"}}, lookup.Exclusive())
		wantError(t, err, remote.ErrInvalid, "already held")
		if register(t, second, printer(""), lookup.Port("tcp", 632)).ID() == unnamed.ID() {
			t.Error("the port does not tell two unnamed items apart")
		}
		if one, another := register(t, second, printer("")), register(t, second, printer("")); one.ID() == another.ID() {
			t.Error("two items with neither name nor port share an ID")
		}
		if register(t, s.Node("other"), printer("hp")).ID() == named.ID() {
			t.Error("two state directories give one ID")
		}
		first.Close()
		if register(t, second, printer("hp")).ID() != named.ID() {
			t.Error("the ID changed across a restart")
		}
	})
}

func TestUnusableStateDirectoryIsAnError(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "identity"), []byte("oops"), 0o600))
		node := s.Node("device", djinn.State(dir))
		_, err := node.Register(t.Context(), printer("hp"))
		wantError(t, err, remote.ErrInvalid, "identity is damaged")
		wantNames(t, find(t, node, printers))
	})
}

func TestCountLimitAndLargeAnswers(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		node := s.Node("device")
		const count = 100 // together past the size of a frame
		for i := range count {
			register(t, node, printer(fmt.Sprint(i), "text="+strings.Repeat("x", 50_000)), lookup.RandomID())
		}
		for _, n := range []int{0, 2, 50, 1000} {
			items, total, err := node.LookupN(t.Context(), printers, n)
			if err != nil || total != count || len(items) != min(n, count) {
				t.Errorf("asked for %d: got %d of %d (%v)", n, len(items), total, err)
			}
		}
		if got := len(watch(t, node, printers).take()); got != count+1 {
			t.Errorf("the snapshot has %d events", got)
		}
	})
}

func TestAwait(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		client, device := s.Node("client"), s.Node("device")
		await := func(n int, d time.Duration) ([]lookup.Item, error) {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			return client.Await(ctx, printers, n)
		}
		_, err := await(1, time.Second)
		wantError(t, err, lookup.ErrNoRegistrar)

		register(t, device, printer("a"))
		time.AfterFunc(time.Second, func() { s.Server("server") })
		items, err := await(2, 5*time.Second)
		wantError(t, err, lookup.ErrNoMatch, "1 of the 2")
		wantNames(t, items, "a")

		time.AfterFunc(time.Second, func() { register(t, device, printer("b")) })
		items, err = await(2, time.Minute)
		check(t, err)
		wantNames(t, items, "a", "b")
		pass(0) // the registering returns
	})
}

func TestBrowse(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("one")
		s.Server("two")
		node := s.Node("device")
		laser := printer("a", "Location.room=201", "ppm=30")
		laser.Types = []string{"printer", "printer/laser", "scanner"}
		register(t, node, laser)
		register(t, node, printer("b", "Location.room=201", "Location.floor=2"))
		register(t, node, printer("c", "Location.room=7"))
		want := func(want string) func([]lookup.Tally, error) {
			return func(got []lookup.Tally, err error) {
				t.Helper()
				if fmt.Sprint(got) != want || err != nil {
					t.Errorf("got %v (%v), want %s", got, err, want)
				}
			}
		}
		ctx := t.Context()
		want("[{printer 2} {printer/laser 1}]")(node.BrowseTypes(ctx, lookup.Template{}, "pr"))
		want("[{printer/laser 1} {scanner 1}]")(node.BrowseTypes(ctx, printers, ""))
		want("[{Attr 1} {Location 3}]")(node.BrowseAttributes(ctx, printers))
		want("[{Attr 1}]")(node.BrowseAttributes(ctx, printers.Where("Location.room=201")))
		want("[{floor 1} {room 3}]")(node.BrowseFields(ctx, printers, "Location"))
		want("[{201 2} {7 1}]")(node.BrowseValues(ctx, printers, "Location.room"))
	})
}

func TestLoopbackStaysOnItsMachine(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		for _, host := range []string{"server", "device"} {
			item := printer(host)
			item.Endpoints = []lookup.Endpoint{{Protocol: "tcp", Addr: "127.0.0.1:631"}}
			register(t, s.Node(host), item)
		}
		for _, host := range []string{"server", "device", "client"} {
			node := s.Node(host)
			cached, err := node.Await(t.Context(), printers, 2)
			check(t, err)
			for _, item := range append(find(t, node, printers), cached...) {
				if sees := len(item.Endpoints) > 0; sees != (item.Name == host) {
					t.Errorf("%s sees %v for the item of %s", host, item.Endpoints, item.Name)
				}
			}
		}
	})
}
