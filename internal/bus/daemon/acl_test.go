package daemon_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/bus/client"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
)

// siteFiles makes the key files and the ACL of a site with a CA.
type siteFiles struct {
	t         *testing.T
	dir       string
	authority *secure.Authority
}

func newSiteFiles(t *testing.T) siteFiles {
	authority, err := secure.NewAuthority("site", time.Now(), time.Hour)
	bustest.Must(t, err)
	return siteFiles{t, t.TempDir(), authority}
}

func (f siteFiles) write(name string, data []byte) string {
	bustest.Must(f.t, os.WriteFile(filepath.Join(f.dir, name), data, 0o600))
	return filepath.Join(f.dir, name)
}

func (f siteFiles) issue(who secure.Identity) string {
	key, err := f.authority.Issue(who, time.Now(), time.Hour)
	bustest.Must(f.t, err)
	return f.write(who.Name, key)
}

func (f siteFiles) security(acl string) server.SecurityConfig {
	return server.SecurityConfig{KeyFile: f.issue(secure.Identity{Name: "server", Server: true}), ACLFile: f.write("acl", []byte(acl))}
}

func TestASiteCAMeansTCPAndAnACL(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, files := site.New(t), newSiteFiles(t)
		security := files.security("sensor publish open.>\ndesk subscribe open.>\n")
		multicast := s.Tap(isBusMulticast)
		a := s.Server("a", func(config *server.Config) { config.Security = security })
		b := s.Server("b", func(config *server.Config) { config.Security = security })
		sensor := bustest.Attach(s, "sensor", "a", djinn.KeyFile(files.issue(secure.Identity{Name: "sensor"})))
		desk := bustest.Attach(s, "desk", "b", djinn.KeyFile(files.issue(secure.Identity{Name: "desk"})))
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

		files.write("acl", []byte("sensor publish open.>\n"))
		bustest.Must(t, secure.From(b.Node().Context(ctx)).Reload())
		time.Sleep(5 * time.Second)
		if _, err := open.Next(ctx); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("once its rule was withdrawn, a subscription gave %v", err)
		}
	})
}

func TestAWithdrawnPatternCannotBeResumedUnderAnother(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, files := site.New(t), newSiteFiles(t)
		hub := s.Server("hub", func(config *server.Config) { config.Security = files.security("desk subscribe open shut\n") })
		desk, ctx := s.Node("desk", djinn.KeyFile(files.issue(secure.Identity{Name: "desk"}))), bustest.Context(t)
		id := uuid.New()
		attach := func(version uint64, pattern string) error {
			call := wire.Subscribe{ID: id, Version: version, Interests: []wire.Interest{{Pattern: pattern}}}
			return client.NewLink(desk.Finder()).Do(ctx, func(route remote.Route) error {
				for _, err := range remote.Stream[wire.Delivery](ctx, route, wire.MethodSubscribe, call) {
					return err
				}
				return nil
			})
		}
		bustest.Must(t, attach(1, "shut"))

		files.write("acl", []byte("desk subscribe open\n"))
		bustest.Must(t, secure.From(hub.Node().Context(ctx)).Reload())
		time.Sleep(3 * time.Second)
		for version := range uint64(3) {
			if err := attach(version, "open"); !errors.Is(err, remote.ErrDenied) {
				t.Errorf("version %d: %v", version, err)
			}
		}
		id = uuid.New()
		bustest.Must(t, attach(1, "open"))
	})
}

func TestARefusalIsRepeatedIfItsAnswerWasLost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, files := site.New(t), newSiteFiles(t)
		s.Server("hub", func(config *server.Config) { config.Security = files.security("sensor publish open\n") })
		sensor := bustest.Attach(s, "sensor", "hub", djinn.KeyFile(files.issue(secure.Identity{Name: "sensor"})))
		bustest.Publish(t, sensor, "open", 1, 1)
		s.Block(s.Host("hub"), s.Host("sensor"))
		bustest.Must(t, sensor.Send("shut", nil))
		time.Sleep(time.Second)
		s.Cut(s.Host("hub"), s.Host("sensor"))
		s.Heal()
		if err := sensor.Flush(bustest.Context(t)); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("Flush gave %v", err)
		}
	})
}
