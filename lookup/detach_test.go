package lookup_test

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func detach(t *testing.T, node *djinn.Node, item lookup.Item, term time.Duration) lookup.Item {
	t.Helper()
	kept, err := node.RegisterDetached(t.Context(), item, term)
	check(t, err)
	return kept
}

func TestDetachedItemReachesEveryRegistrarAndOutlastsRestarts(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		home, owner := s.Server("home", site.OnDisk), s.Node("owner")
		item := detach(t, owner, printer("hp", "v=1"), 0)
		owner.Close()
		s.Server("other")
		pass(time.Hour)
		events := watch(t, s.Node("client", djinn.Locator("other")), printers)
		events.want("added hp", "synced")

		s.Kill("home", home)
		s.Server("home", site.OnDisk)
		pass(3 * term)
		events.want()

		owner = s.Node("owner")
		detach(t, owner, printer("hp", "v=2"), 0)
		events.want("changed hp")
		check(t, owner.Deregister(t.Context(), item.ID))
		events.want("removed hp cancelled")
		pass(3 * term)
		events.want()
		wantError(t, owner.Deregister(t.Context(), item.ID), lookup.ErrNoMatch)
	})
}

func TestRepeatingADetachRenewsIt(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("one")
		s.Server("two")
		owner := s.Node("owner")
		events := watch(t, s.Node("client"), printers)
		for range 3 {
			detach(t, owner, printer("hp"), time.Minute)
			pass(59 * time.Second)
		}
		events.want("synced", "added hp")
		pass(time.Second + lateness)
		events.want("removed hp expired")
	})
}

func TestStrangerCannotTouchAnItem(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		server := s.Server("server")
		owner, stranger := s.Node("owner"), s.Node("stranger")
		held := register(t, owner, printer("held"))
		for _, id := range []uuid.UUID{held.ID(), detach(t, owner, printer("detached"), 0).ID, server.ID()} {
			forged := lookup.Item{ID: id, Types: []string{"printer"}, Name: "forged"}
			_, err := stranger.Register(t.Context(), forged)
			wantError(t, err, remote.ErrDenied)
			_, err = stranger.RegisterDetached(t.Context(), forged, 0)
			wantError(t, err, remote.ErrDenied)
			wantError(t, stranger.Deregister(t.Context(), id), remote.ErrDenied)
		}
		pass(3 * term)
		wantNames(t, find(t, stranger, printers), "detached", "held")
		check(t, held.Err())
	})
}

func TestServersStateDirectoryRemovesAnyItem(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("home", site.OnDisk)
		owner := s.Node("owner")
		held, detached := register(t, owner, printer("held")), detach(t, owner, printer("detached"), 0)
		s.Server("other", site.OnDisk)
		events := watch(t, s.Node("client"), printers)
		pass(time.Second)
		events.take()

		admin := s.Node("other")
		for _, own := range find(t, admin, lookup.Type("djinn.bus")) {
			wantError(t, admin.Deregister(t.Context(), own.ID), remote.ErrDenied, "part of a server")
		}
		check(t, admin.Deregister(t.Context(), held.ID()))
		check(t, admin.Deregister(t.Context(), detached.ID))
		pass(3 * term)
		events.wantItemEvents("removed held cancelled", "removed detached cancelled")
		wantError(t, held.Err(), remote.ErrDenied, "deregistered")
		register(t, owner, printer("held"))
		events.want("added held")
	})
}

func TestAHomeSaysWhoDeregisteredItsItemAtAnotherServer(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("home", site.OnDisk, noStore)
		owner := s.Node("owner")
		item := detach(t, owner, printer("hp"), 0)
		other := s.Server("other", site.OnDisk, noStore)
		pass(time.Second)
		check(t, s.Node("other").Deregister(t.Context(), item.ID)) // Only its own server obeys.
		pass(time.Second)
		check(t, other.Close())
		pass(time.Second)
		wantPast(t, findGone(t, owner, printers), "removed hp cancelled deregistered by")
	})
}
