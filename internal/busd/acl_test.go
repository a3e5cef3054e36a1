package busd_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/secure"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

func TestASiteCAMeansTCPAndAnACL(t *testing.T) {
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
			ACLFile: write("acl", []byte("sensor publish open.>\ndesk subscribe open.>\n")),
		}
		multicast := s.Tap(isBusMulticast)
		a := s.Server("a", func(config *server.Config) { config.Security = security })
		b := s.Server("b", func(config *server.Config) { config.Security = security })
		sensor := bustest.Attach(s, "sensor", "a", djinn.KeyFile(issue(secure.Identity{Name: "sensor"})))
		desk := bustest.Attach(s, "desk", "b", djinn.KeyFile(issue(secure.Identity{Name: "desk"})))
		time.Sleep(2 * time.Second)
		open, all := subscribe(t, desk, "open.n"), subscribe(t, b.Node().Bus(), ">")

		ctx := bustest.Context(t)
		bustest.Must(t, errors.Join(sensor.Send("shut", nil), sensor.Send("open.n", bustest.Numbered{N: 1})))
		_, subscribing := desk.Subscribe(ctx, ">")
		_, requesting := desk.Request(ctx, "open.n", nil)
		for i, err := range []error{sensor.Flush(ctx), subscribing, requesting, sensor.Begin().Publish(ctx, "shut", nil)} {
			if !errors.Is(err, remote.ErrDenied) {
				t.Errorf("attempt %d: %v", i, err)
			}
		}
		bustest.Expect(t, open, 1, 1)
		bustest.Expect(t, all, 1, 1)
		bustest.Publish(t, a.Node().Bus(), "shut", 2, 2)
		bustest.Expect(t, all, 2, 2)
		if stats := bustest.Stats(t, desk); len(stats.Subjects) != 1 || len(stats.Subscriptions) != 1 || len(multicast.Packets()) > 0 {
			t.Errorf("%d multicast packets, and the desk sees %+v", len(multicast.Packets()), stats)
		}
		echo := bustest.Echo(t, desk, "open.echo")
		bustest.Ask(t, sensor, "open.echo", 3)
		bustest.Must(t, echo.Close())

		write("acl", []byte("sensor publish open.>\n"))
		bustest.Must(t, secure.From(b.Node().Context(ctx)).Reload())
		time.Sleep(5 * time.Second)
		if _, err := open.Next(ctx); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("once its rule was withdrawn, a subscription gave %v", err)
		}
	})
}
