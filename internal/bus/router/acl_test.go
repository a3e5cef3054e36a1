package router

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

func TestARouterPassesWhatItsACLGrantsAndEndsWhenDenied(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, dir := site.New(t), t.TempDir()
		authority, err := secure.NewAuthority("site", time.Now(), time.Hour)
		bustest.Must(t, err)
		write := func(name string, data []byte) string {
			bustest.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
			return filepath.Join(dir, name)
		}
		issue := func(who secure.Identity) string {
			key, err := authority.Issue(who, time.Now(), time.Hour)
			bustest.Must(t, err)
			return write(who.Name, key)
		}
		security := server.SecurityConfig{
			KeyFile: issue(secure.Identity{Name: "server", Server: true}),
			ACLFile: write("acl", []byte("gateway admin route\n* publish,subscribe open.>\n")),
		}
		s.Route(s.LAN("a"), s.LAN("b"))
		start := func(name string) *server.Server {
			s.Host(name, s.LAN(name))
			return s.Server(name, func(config *server.Config) { config.Security = security })
		}
		a, b := start("a").Node().Bus(), start("b").Node().Bus()
		route := func(ctx context.Context, who, export string) error {
			key := djinn.KeyFile(issue(secure.Identity{Name: who}))
			config := Config{Local: s.Node("a", key, djinn.Locator("a")).Finder(), Export: []string{export}, Logger: s.Logger("a")}
			return ToDjinn(ctx, config, s.Node("a", key, djinn.Locator("b")).Finder())
		}
		all := bustest.Subscribe(t, b, ">")
		for who, export := range map[string]string{"desk": "open.>", "gateway": ">"} {
			if err := route(bustest.Context(t), who, export); !errors.Is(err, remote.ErrDenied) {
				t.Errorf("%s exporting %s: %v", who, export, err)
			}
		}

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		ended := make(chan error, 1)
		go func() { ended <- route(ctx, "gateway", "open.>") }()
		bustest.Echo(t, b, "open.echo")
		time.Sleep(2 * time.Second)
		bustest.Publish(t, a, "shut", 1, 10)
		bustest.Publish(t, a, "open.n", 11, 20)
		bustest.Expect(t, all, 11, 20)
		bustest.Ask(t, a, "open.echo", 1)
		stop()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the router ended with %v", err)
		}
	})
}

func TestARefusedKeyEndsOnlyARouterThatNeverConnected(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, dir := site.New(t), t.TempDir()
		setKey := func(name string, key secure.Key) string {
			bustest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(key.Text()), 0o600))
			return filepath.Join(dir, name)
		}
		s.Route(s.LAN("a"), s.LAN("b"))
		s.Host("a", s.LAN("a"))
		s.Host("b", s.LAN("b"))
		start := func(name string, key secure.Key) *server.Server {
			return s.Server(name, func(config *server.Config) { config.Security.KeyFile = setKey(name, key) })
		}
		ours, theirs := secure.NewKey(), secure.NewKey()
		start("a", ours)
		route := func() <-chan error {
			key, ended := djinn.KeyFile(setKey("router", ours)), make(chan error, 1)
			config := Config{Local: s.Node("a", key, djinn.Locator("a")).Finder(), Logger: s.Logger("a")}
			far := s.Node("a", key, djinn.Locator("b")).Finder()
			go func() { ended <- ToDjinn(t.Context(), config, far) }()
			return ended
		}
		expect := func(ended <-chan error, want error) {
			t.Helper()
			var err error
			select {
			case err = <-ended:
			case <-time.After(time.Minute):
			}
			if !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}

		early := route()
		expect(early, nil)
		far := secure.From(start("b", theirs).Node().Context(t.Context()))
		expect(early, remote.ErrDenied)
		expect(route(), remote.ErrDenied)

		setKey("b", ours)
		bustest.Must(t, far.Reload())
		admitted := route()
		expect(admitted, nil)
		setKey("b", theirs)
		bustest.Must(t, far.Reload())
		expect(admitted, nil)
	})
}
