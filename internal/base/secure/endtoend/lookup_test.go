package endtoend

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

func TestOutsidersAreToldWhy(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.server("hub")
		for reason, key := range map[string]string{"needs a key": "", "wrong key": secure.NewKey().Text()} {
			s.keyOf = func(string) string { return key }
			node := s.node(strings.Fields(reason)[0])
			_, err := node.Lookup(t.Context(), lookup.Template{})
			s.denied(err, reason)
			_, err = remote.Call[string](t.Context(), node.Service(lookup.Type("lamp")), "Who", "")
			s.denied(err, reason)
		}
	})
}

func TestKeyedNodeNeverUsesAnOpenServer(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.Server("open")
		node := s.node("desk")
		_, err := node.Lookup(t.Context(), lookup.Template{})
		s.denied(err, "never falls back to open")
		s.server("hub")
		s.offer(node, "lamp")
		s.finds(node, "lamp")
		s.finds(s.Node("stranger"))
	})
}

func TestEditingKeyFilesRotatesWithNoDowntime(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		old, fresh := s.keyOf(""), secure.NewKey().Text()
		s.Host("lamp").StepClock(time.Until(time.Unix(0, 0)))
		s.server("hub")
		s.offer(s.node("lamp"), "lamp")
		desk, leftBehind := s.node("desk"), s.node("old")
		route, err := desk.Await(t.Context(), lookup.Type("lamp"), 1)
		s.ok(err)
		lamp, err := desk.Route(t.Context(), route[0])
		s.ok(err)
		registrars, _ := desk.Finder().Current()
		for _, step := range []string{old + "\n" + fresh, fresh + "\n" + old, fresh} {
			s.finds(leftBehind, "lamp")
			for _, host := range []string{"lamp", "hub", "desk"} {
				s.write(host, step)
			}
			time.Sleep(5 * time.Second)
			_, err := remote.Call[string](t.Context(), lamp, "Who", "")
			s.ok(err)
			s.ok(registrars[0].Conn.Err())
		}
		_, err = leftBehind.Lookup(t.Context(), lookup.Template{})
		s.denied(err, "wrong key")
		s.keyOf = func(string) string { return fresh }
		s.finds(s.node("new"), "lamp")
	})
}

func TestACLLimitsRegisteringLookingAndCalling(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("device register lamp safe\nalice lookup lamp\nalice call lamp:Who")
		s.server("hub")
		device, alice, eve := s.node("device"), s.node("alice"), s.node("eve")
		s.offer(device, "lamp")
		safe := s.offer(device, "safe")
		_, err := device.Register(t.Context(), lookup.Item{Types: []string{"lamp", "door"}})
		s.denied(err, `register "door"`)
		_, err = eve.RegisterDetached(t.Context(), lookup.Item{Types: []string{"lamp"}}, 0)
		s.denied(err, `"eve" register "lamp"`)

		s.finds(alice, "lamp")
		s.finds(eve)
		types, err := alice.BrowseTypes(t.Context(), lookup.Template{}, "")
		if s.ok(err); strings.Contains(fmt.Sprint(types), "safe") || !strings.Contains(fmt.Sprint(types), "lamp") {
			t.Errorf("browsing shows %v", types)
		}

		lamp := alice.Service(lookup.Type("lamp"))
		if name, err := remote.Call[string](t.Context(), lamp, "Who", ""); name != "alice" {
			t.Errorf("the lamp saw %q, %v", name, err)
		}
		_, err = remote.Call[string](t.Context(), lamp, "Other", "")
		s.denied(err, `call "lamp:Other"`)
		route, err := alice.Route(t.Context(), safe.Item()) // knowing the address does not help
		s.ok(err)
		_, err = remote.Call[string](t.Context(), route, "Who", "")
		s.denied(err, `call "safe:Who"`)
	})
}

func TestEditedACLReachesWatchesAndRegistrations(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("device register *\nalice lookup lamp")
		s.server("hub")
		device := s.node("device")
		s.offer(device, "lamp")
		safe := s.offer(device, "safe")
		cache, err := s.node("alice").NewCache(lookup.Template{})
		s.ok(err)
		defer cache.Close()
		for _, step := range []struct {
			acl  string
			want []string
		}{
			{"device register *\nalice lookup lamp", []string{"lamp"}},
			{"device register *\nalice lookup lamp safe", []string{"lamp", "safe"}},
			{"alice fly", []string{"lamp", "safe"}},
			{"device register *\nalice lookup safe", []string{"safe"}},
			{"device register lamp\nalice lookup *", []string{"lamp"}},
		} {
			s.write("acl", step.acl)
			time.Sleep(20 * time.Second)
			s.lists(cache.Lookup(lookup.Template{}), step.want...)
		}
		s.denied(safe.Err(), `register "safe"`)
	})
}

func TestMemberCannotPoseAsARegistrar(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("* * *")
		ctx := s.node("eve").Context(t.Context())
		listener, err := network.From(ctx).Listen(ctx, ":7160")
		s.ok(err)
		impostor := remote.NewServer(ctx, remote.ServerConfig{})
		defer impostor.Close()
		impostor.Serve(listener)
		announcer, err := discovery.Announce(ctx, impostor, discovery.AnnouncerConfig{ID: [16]byte{1}, Port: 7160})
		s.ok(err)
		defer announcer.Close()
		_, err = s.node("alice").Lookup(t.Context(), lookup.Template{})
		s.denied(err, `"eve" is not certified as a server`)
	})
}

func TestForgedAnnouncementsNeitherCaptureNorStall(t *testing.T) {
	for name, forge := range map[string]func(real dnssd.Instance) []dnssd.Instance{
		"a copy under its name": func(real dnssd.Instance) []dnssd.Instance { return []dnssd.Instance{real} },
		"copies under other names": func(real dnssd.Instance) (forged []dnssd.Instance) {
			for _, real.Name = range []string{"0 first", "zz last"} {
				forged = append(forged, real)
			}
			return forged
		},
		"300 other registrars": func(real dnssd.Instance) (forged []dnssd.Instance) {
			for i := range 300 {
				real.Name, real.Text = fmt.Sprint("forged ", i), slices.Clone(real.Text)
				real.Text[slices.IndexFunc(real.Text, func(s string) bool { return strings.HasPrefix(s, "run=") })] = fmt.Sprintf("run=%08x", i)
				forged = append(forged, real)
			}
			return forged
		},
	} {
		t.Run(name, func(t *testing.T) {
			runLocked(t, func(t *testing.T, s *lockedSite) {
				s.server("hub")
				early := s.node("early")
				s.offer(early, "lamp")
				before, _ := early.Finder().Current()

				// The forger's port takes connections, and then says nothing.
				ctx, cancel := context.WithTimeout(s.Context("forger"), time.Minute)
				defer cancel()
				tarpit, err := network.From(ctx).Listen(ctx, ":666")
				s.ok(err)
				defer tarpit.Close()
				endpoint, err := dnssd.Open(ctx, dnssd.Config{})
				s.ok(err)
				defer endpoint.Close()
				browser, err := endpoint.Browse(dnssd.Query{Type: "_djinn._tcp"})
				s.ok(err)
				heard, err := browser.Next(ctx)
				s.ok(err)
				real := heard[0].Instance
				for _, forged := range forge(dnssd.Instance{Name: real.Name, Type: real.Type, Text: real.Text, Port: 666, Unique: true}) {
					_, err := endpoint.Publish(forged)
					s.ok(err)
				}
				for i := range 6 {
					late := s.node(fmt.Sprint("late", i))
					s.finds(late, "lamp")
					late.Close()
					time.Sleep(1500 * time.Millisecond)
				}
				s.ok(before[0].Conn.Err())
			})
		})
	}
}

func TestNoRuleLetsAnIdentityRegisterAServersTypes(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("* * *\nroot register djinn.* djinn.bridge")
		for _, host := range []string{"hub1", "hub2"} {
			s.server(host, func(c *server.Config) { c.Bridge.Export = []string{"lamp"} })
		}
		time.Sleep(10 * time.Second)
		root := s.node("root")
		items, err := root.Lookup(t.Context(), lookup.Template{})
		s.ok(err)
		if !slices.ContainsFunc(items, func(item lookup.Item) bool { return item.Is("djinn.bridge") }) {
			t.Errorf("no bridge among %v", items)
		}
		for i, item := range items {
			registration, err := root.Register(t.Context(), lookup.Item{Types: []string{"lamp", item.Types[0]}, Name: fmt.Sprint(i)})
			if err == nil {
				err = registration.Wait(t.Context())
			}
			s.denied(err, item.Types[0])
		}
	})
}
