package lookup_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

func proxyFrom(t *testing.T, s *site.Site, host string) *lookup.Proxy {
	t.Helper()
	registrars, err := s.Node(host).Finder().Await(t.Context())
	check(t, err)
	return lookup.NewProxy(registrars[0])
}

func TestReplacementEndsTheOldLease(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		proxy, ctx := proxyFrom(t, s, "device"), t.Context()
		item := printer("hp", "v=1")
		id, old, err := proxy.Register(ctx, item, leasing.Any)
		if err != nil || id == uuid.Nil || old.Term != leasing.DefaultTerm {
			t.Fatalf("got %v, %v, %v", id, old.Term, err)
		}
		item = printer("hp", "w=2")
		item.ID = id
		_, _, err = proxy.Register(ctx, item, time.Minute)
		check(t, err)
		items, total, err := proxy.Lookup(ctx, printers, 10)
		if err != nil || total != 1 || !slices.Equal(items[0].Attributes, item.Attributes) {
			t.Fatalf("got %v, %d, %v", items, total, err)
		}
		wantError(t, proxy.Edit(ctx, old.ID, lookup.SetAttributes()), leasing.ErrUnknownLease)
		renewals, err := proxy.Leases().Renew(ctx, old)
		check(t, err)
		wantError(t, renewals[0].Err, leasing.ErrUnknownLease)
	})
}

func TestKnowingAnIDIsNotHoldingItsLease(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		id := register(t, s.Node("owner"), printer("hp")).ID()
		stranger, guess := proxyFrom(t, s, "stranger"), leasing.ID(id)
		wantError(t, stranger.Edit(t.Context(), guess, lookup.SetAttributes()), leasing.ErrUnknownLease)
		renewals, err := stranger.Leases().Renew(t.Context(), leasing.Lease{ID: guess, Term: time.Millisecond})
		check(t, err)
		wantError(t, renewals[0].Err, leasing.ErrUnknownLease)
		cancellations, err := stranger.Leases().Cancel(t.Context(), guess)
		check(t, err)
		wantError(t, cancellations[0], leasing.ErrUnknownLease)
	})
}

func TestEdits(t *testing.T) {
	tray := func(size string, sheets int) tuple.Tuple {
		return tuple.Must("Tray/Paper", tuple.Fields{"size": size, "sheets": sheets})
	}
	set := func(condition, field string, value any) lookup.Modification {
		return lookup.Modification{Match: tuple.Type("Tray/Paper").Where(condition), Change: tuple.Must("Tray", tuple.Fields{field: value})}
	}
	status := tuple.Of(lookup.Status{Severity: lookup.SeverityNormal})[0]
	a4, a3 := tray("A4", 1), tray("A3", 2)
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		proxy := proxyFrom(t, s, "device")
		for name, c := range map[string]struct {
			edit lookup.Edit
			want []tuple.Tuple
			err  error
		}{
			"duplicates collapse": {edit: lookup.AddAttributes(a4, tray("A5", 3), tray("A5", 3)), want: []tuple.Tuple{a4, a3, status, tray("A5", 3)}},
			"set":                 {edit: lookup.SetAttributes(a3, a3), want: []tuple.Tuple{a3}},
			"delete":              {edit: lookup.ModifyAttributes(lookup.Modification{Match: tuple.Type("Tray")}), want: []tuple.Tuple{status}},
			"all match the state before": {
				edit: lookup.ModifyAttributes(set("size=A4", "size", "A3"), set("size=A3", "size", "A4")),
				want: []tuple.Tuple{tray("A3", 1), tray("A4", 2), status},
			},
			"the earlier wins": {
				edit: lookup.ModifyAttributes(set("size=A4", "sheets", 7), set("sheets>0", "sheets", 9)),
				want: []tuple.Tuple{tray("A4", 7), tray("A3", 9), status},
			},
			"collapse at the end": {
				edit: lookup.ModifyAttributes(set("size?", "size", "A3"), set("size?", "sheets", 2)), want: []tuple.Tuple{a3, status},
			},
			"wrong type": {
				edit: lookup.ModifyAttributes(set("size?", "sheets", 0), lookup.Modification{Match: tuple.Type("Tray"), Change: a4}), err: remote.ErrInvalid,
			},
			"checked add":    {edit: lookup.AddAttributes(tuple.Of(lookup.ServiceInfo{Model: "x"})...).Checked(), err: remote.ErrDenied},
			"checked delete": {edit: lookup.ModifyAttributes(lookup.Modification{}).Checked(), err: remote.ErrDenied},
		} {
			item := lookup.Item{Types: []string{"printer"}, Attributes: []tuple.Tuple{a4, a3, a4, status}}
			id, lease, err := proxy.Register(t.Context(), item, leasing.Any)
			check(t, err)
			if err := proxy.Edit(t.Context(), lease.ID, c.edit); c.err != nil {
				wantError(t, err, c.err)
				c.want = []tuple.Tuple{a4, a3, status}
			}
			items, _, err := proxy.Lookup(t.Context(), lookup.ByID(id), 1)
			if err != nil || !slices.Equal(items[0].Attributes, c.want) {
				t.Errorf("%s: got %v (%v), want %v", name, items[0].Attributes, err, c.want)
			}
		}
	})
}

func TestNotifyReportsTransitions(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("server")
		proxy, ctx := proxyFrom(t, s, "device"), t.Context()
		_, _, err := proxy.Register(ctx, printer("earlier", "ppm=50"), time.Hour)
		check(t, err)
		for _, mask := range []lookup.Transition{0, 8} {
			_, err := proxy.Notify(ctx, printers, mask)
			wantError(t, err, remote.ErrInvalid, "transitions")
		}
		subscribe := func(mask lookup.Transition) *lookup.Notifications {
			n, err := proxy.Notify(ctx, printers.Where("ppm>=20"), mask, events.Handback([]byte("mine")))
			check(t, err)
			t.Cleanup(func() { n.Close() })
			return n
		}
		all, losses := subscribe(lookup.MatchNoMatch|lookup.NoMatchMatch|lookup.MatchMatch), subscribe(lookup.MatchNoMatch)

		id, lease, err := proxy.Register(ctx, printer("hp", "ppm=30"), time.Minute)
		check(t, err)
		for _, ppm := range []string{"ppm=40", "ppm=40", "ppm=10", "ppm=20"} {
			check(t, proxy.Edit(ctx, lease.ID, lookup.SetAttributes(printer("", ppm).Attributes...)))
		}
		_, err = proxy.Leases().Renew(ctx, lease)
		check(t, err)
		pass(2 * time.Minute)

		for n, want := range map[*lookup.Notifications][]string{
			all:    {"1: 2 30", "2: 4 40", "3: 1 10", "4: 2 20", "5: 1 deleted"},
			losses: {"1: 1 10", "2: 1 deleted"},
		} {
			var got []string
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			for event, err := range n.Events(ctx) {
				if err != nil {
					break
				}
				state := "deleted"
				if event.Value.Item != nil {
					ppm, _ := event.Value.Item.Field("ppm")
					state = ppm.String()
				}
				if got = append(got, fmt.Sprintf("%d: %d %s", event.Seq, event.Value.Transition, state)); event.Value.ID != id || string(event.Handback) != "mine" {
					t.Errorf("got %+v", event)
				}
			}
			cancel()
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}
