package endtoend

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/lookup"
)

func TestPeersNeedTheKey(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.offer(s.node("lamp"), "lamp")
		desk := s.node("desk")
		for reason, key := range map[string]string{"needs a key": "", "wrong key": secure.NewKey().Text()} {
			s.keyOf = func(string) string { return key }
			_, err := s.node(strings.Fields(reason)[0]).Lookup(t.Context(), lookup.Type("lamp"))
			s.denied(err, reason)
		}
		s.offer(s.Node("stranger"), "printer")
		s.finds(desk, "lamp")
	})
}

func TestPeersFollowTheACL(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		const rules = "lamp register lamp\nsafe register safe\nalice lookup lamp printer\n"
		s.useCA(rules)
		s.offer(s.node("lamp"), "lamp")
		s.offer(s.node("safe"), "safe")
		// Each reader checks what a peer offers, whatever that peer's own file says.
		s.offer(s.Node("rogue", djinn.KeyFile(s.write("rogue", s.keyOf("rogue"))), djinn.ACLFile(s.write("lax", "* * *\n"))), "printer")
		alice := s.node("alice")
		s.finds(alice, "lamp")
		s.finds(s.node("bob"))
		cache, err := alice.NewCache(lookup.Template{})
		s.ok(err)
		s.ok(cache.Synced(t.Context()))
		s.lists(cache.Lookup(lookup.Template{}), "lamp")

		s.write("acl", rules+"alice lookup safe\nrogue register printer\n")
		time.Sleep(10 * time.Second)
		s.lists(cache.Lookup(lookup.Template{}), "lamp", "printer", "safe")
		s.write("acl", rules)
		time.Sleep(15 * time.Second)
		s.lists(cache.Lookup(lookup.Template{}), "lamp")
	})
}

func TestLosingTheServerDoesNotLiftItsACL(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("safe register safe\n")
		hub := s.server("hub")
		s.acl = ""
		s.offer(s.node("safe"), "safe")
		s.Kill("hub", hub)
		time.Sleep(time.Second)
		_, err := s.node("bob").Lookup(t.Context(), lookup.Template{})
		if !errors.Is(err, lookup.ErrNoRegistrar) || !strings.Contains(err.Error(), "--acl-file") {
			t.Errorf("got %v, want advice to give the ACL", err)
		}
		s.acl = s.write("lax", "* * *\n")
		if items, err := s.node("mallory").Lookup(t.Context(), lookup.Template{}); !errors.Is(err, lookup.ErrNoRegistrar) {
			t.Errorf("got %v, %v", items, err)
		}
	})
}
