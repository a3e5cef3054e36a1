// Package endtoend tests keys and ACLs through whole servers. Inside package
// secure, these tests would have Go compile all that imports it a second time.
package endtoend

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

// A lockedSite is a site whose hosts each have a key file, and may share an ACL.
type lockedSite struct {
	*site.Site
	t   *testing.T
	dir string
	// keyOf gives a host's key file, or "" for none.
	keyOf func(host string) string
	acl   string // the path, once there is one
}

func runLocked(t *testing.T, test func(t *testing.T, s *lockedSite)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		key := secure.NewKey().Text()
		test(t, &lockedSite{Site: site.New(t), t: t, dir: t.TempDir(), keyOf: func(string) string { return key }})
	})
}

// useCA names each host by a certificate. Those called hub… are servers.
func (s *lockedSite) useCA(acl string) {
	authority, err := secure.NewAuthority("site", time.Now(), time.Hour)
	s.ok(err)
	s.keyOf = func(host string) string {
		file, err := authority.Issue(secure.Identity{Name: host, Server: strings.HasPrefix(host, "hub")}, time.Now(), time.Hour)
		s.ok(err)
		return string(file)
	}
	s.acl = s.write("acl", acl)
}

func (s *lockedSite) write(name, text string) string {
	if text == "" {
		return ""
	}
	path := filepath.Join(s.dir, name)
	s.ok(errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, time.Now(), time.Now())))
	return path
}

func (s *lockedSite) server(host string, changes ...func(*server.Config)) *server.Server {
	s.t.Helper()
	return s.Server(host, append(changes, func(c *server.Config) {
		c.Security = server.SecurityConfig{KeyFile: s.write(host, s.keyOf(host)), ACLFile: s.acl}
	})...)
}

func (s *lockedSite) node(host string) *djinn.Node {
	s.t.Helper()
	return s.Node(host, djinn.KeyFile(s.write(host, s.keyOf(host))), djinn.ACLFile(s.acl))
}

// offer registers a service whose methods Who and Other return the caller's name.
func (s *lockedSite) offer(node *djinn.Node, serviceType string) *lookup.Registration {
	s.t.Helper()
	who := remote.Func(func(ctx context.Context, _ string) (string, error) { return remote.PeerFrom(ctx).Identity, nil })
	registration, err := node.Register(s.t.Context(), lookup.Item{Types: []string{serviceType}, Name: serviceType},
		djinn.Handler(remote.Methods{"Who": who, "Other": who}))
	s.ok(err)
	s.ok(registration.Wait(s.t.Context()))
	return registration
}

func (s *lockedSite) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *lockedSite) denied(err error, mentions string) {
	s.t.Helper()
	if !errors.Is(err, remote.ErrDenied) || !strings.Contains(err.Error(), mentions) {
		s.t.Errorf("got %v, want a denial that mentions %q", err, mentions)
	}
}

// lists checks the types of the items, apart from Djinn's own.
func (s *lockedSite) lists(items []lookup.Item, want ...string) {
	s.t.Helper()
	var got []string
	for _, item := range items {
		if !strings.HasPrefix(item.Types[0], "djinn.") {
			got = append(got, item.Types[0])
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

func (s *lockedSite) finds(node *djinn.Node, want ...string) {
	s.t.Helper()
	items, err := node.Lookup(s.t.Context(), lookup.Template{})
	s.ok(err)
	s.lists(items, want...)
}
