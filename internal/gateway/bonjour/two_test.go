package bonjour_test

import (
	"slices"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
)

func twoGateways(r rig) map[string]*server.Server {
	servers := map[string]*server.Server{"a": r.Server("a", imports(ipp)), "b": r.Server("b", imports(ipp))}
	pass(20 * time.Second)
	return servers
}

func holderOf(t *testing.T, servers map[string]*server.Server) string {
	t.Helper()
	for name, s := range servers {
		if len(must(s.Node().Lookup(t.Context(), printers.Where("Origin.bridge="+s.ID().String())))) == 1 {
			return name
		}
	}
	t.Fatal("no bridge holds the printer")
	return ""
}

// neverRemoved checks that a takeover showed at most as changes.
func neverRemoved(t *testing.T, events []string) {
	t.Helper()
	equal(t, "events", slices.DeleteFunc(events, func(event string) bool { return event == "changed desk" || event == "synced" }))
}

func TestTwoGatewaysShowOneItemAndSettle(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.Server("a", imports(ipp))
		r.Server("b", imports("all"))
		node := r.Node("desk")
		events := r.record(node.Watch(t.Context(), printers))
		events.after(20 * time.Second)
		desk := r.printer("hp", "desk")
		first := events.after(20 * time.Second)
		equal(t, "first event", first[:1], "added desk")
		neverRemoved(t, first[1:])
		equal(t, "later", events.after(5*time.Minute))
		equal(t, "items", itemNames(must(node.Lookup(t.Context(), printers))), "desk")
		desk.Close()
		equal(t, "after a goodbye", events.after(2*time.Second), "removed desk cancelled")
		equal(t, "later", events.after(time.Minute))
	})
}

func TestTheOtherGatewayTakesOverWithNoGap(t *testing.T) {
	for name, end := range map[string]func(rig, string, *server.Server){
		"stop":      func(_ rig, _ string, s *server.Server) { s.Close() },
		"kill":      func(r rig, host string, s *server.Server) { r.Kill(host, s) },
		"power cut": func(r rig, host string, s *server.Server) { r.Host(host).Crash(); s.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r rig) {
				r.printer("hp", "desk")
				servers := twoGateways(r)
				events := r.record(r.Node("desk").Watch(t.Context(), printers))
				equal(t, "at first", events.after(time.Second), "added desk", "synced")
				holder := holderOf(t, servers)
				end(r, holder, servers[holder])
				delete(servers, holder)
				neverRemoved(t, events.after(time.Minute))
				holderOf(t, servers)
			})
		})
	}
}

func TestGatewaysThatCannotReachEachOtherDoNotTakeTurns(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.printer("hp", "desk")
		r.Server("third")
		twoGateways(r)
		events := r.record(r.Node("desk").Watch(t.Context(), printers))
		events.after(time.Second)
		r.Block(r.Host("a"), r.Host("b"))
		r.Block(r.Host("b"), r.Host("a"))
		neverRemoved(t, events.after(time.Minute))
		equal(t, "while apart", events.after(2*time.Minute))
		r.Heal()
		neverRemoved(t, events.after(time.Minute))
		equal(t, "together again", events.after(2*time.Minute))
	})
}

func TestARestartLeavesNoGap(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.printer("hp", "desk")
		r.Server("other")
		hub := r.Server("hub", imports(ipp), site.OnDisk)
		events := r.record(r.Node("desk").Watch(t.Context(), printers))
		events.after(20 * time.Second)
		hub.Close()
		hub = r.Server("hub", imports(ipp), site.OnDisk)
		neverRemoved(t, events.after(time.Minute))
		hub.Close()
		equal(t, "with no bridge left", events.after(11*time.Second), "removed desk expired")
	})
}

func TestNothingGoesRoundWithTwoGateways(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		both := []func(*server.Config){imports("all"), exports("lamp", ipp)}
		a := r.Server("a", both...)
		r.printer("hp", "printer")
		node := r.Node("desk")
		lamp := r.register(node, "lamp", "desk")
		r.register(node, "lamp", "twin")
		r.register(node, "lamp", "Twin")
		for level := range 40 { // The gateways start apart, so each passes on the changes at its own times.
			if level == 10 {
				r.Server("b", both...)
			}
			setLevel(t, lamp, level)
			pass(time.Second)
		}
		pass(20 * time.Second)
		equal(t, "imported", itemNames(must(node.Lookup(t.Context(), lookup.Where("Origin.source=dns-sd")))), "printer")
		equal(t, "printers", instanceNames(r.browse("mac", ipp)), "printer")
		found := r.browse("mac", lamps)
		if len(found) != 3 || found[0].Name != "desk" || found[0].Text[0] != "level=39" {
			t.Fatalf("found %+v", found)
		}

		events := r.record(direct(r, "mac").Watch(t.Context(), lookup.Type(lamps)))
		events.after(5 * time.Second)
		a.Close()
		equal(t, "after one bridge's goodbye", events.after(3*time.Minute))
	})
}
