package discovery_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/remote"
)

func TestEitherMayStartFirst(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		early := find(t, n.Host("early"), discovery.Config{})
		time.Sleep(time.Hour)
		r := serve(t, n.Host("nas"), plain{})
		early.sees(atOnce, r)
		time.Sleep(time.Minute)
		got := find(t, n.Host("late"), discovery.Config{}).sees(atOnce, r)[0]
		if got.Host != "nas" || got.Addr != n.Host("nas").Addr().String()+":7160" || fmt.Sprint(got.Groups) != "[public]" {
			t.Errorf("found %+v", got)
		}
		early.told("discovered")
	})
}

func TestAwaitGathersWhatAnswersTogether(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		for i := range 5 {
			serve(t, n.Host(fmt.Sprint("nas", i)), plain{})
		}
		time.Sleep(time.Minute)
		n.SetFaults(memnet.Faults{Jitter: 4 * time.Millisecond})
		start := time.Now()
		found, err := find(t, n.Host("laptop"), discovery.Config{}).Await(t.Context())
		if len(found) != 5 || time.Since(start) > 20*time.Millisecond {
			t.Errorf("found %d after %s: %v", len(found), time.Since(start), err)
		}
	})
}

func TestGroups(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		public, lab := serve(t, n.Host("a"), plain{}), serve(t, n.Host("b"), inGroups("lab", " lab ", "büro"))
		dialled := n.Tap(func(p memnet.Packet) bool { return p.Stream })
		find(t, n.Host("c"), discovery.Config{Groups: []string{"home"}}).fails(`group "home"`, `is in groups ["büro" "lab"]`, "--group")
		if len(dialled.Packets()) > 0 {
			t.Error("it connected to a registrar of another group")
		}
		find(t, n.Host("c"), discovery.Config{Groups: []string{""}}).sees(atOnce, public)
		find(t, n.Host("c"), discovery.Config{Groups: []string{"*"}}).sees(atOnce, public, lab)

		f := find(t, n.Host("d"), discovery.Config{Groups: []string{"büro"}})
		f.sees(atOnce, lab)
		f.told("discovered")
		check(t, lab.SetGroups("büro"))
		f.told("changed")
		check(t, lab.SetGroups("attic"))
		f.told("discarded")
		check(t, lab.SetGroups("büro"))
		f.sees(2*time.Second, lab)
		check(t, f.SetGroups())
		f.sees(50*time.Millisecond, public)
	})
}

func TestLocators(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		n.Route(n.LAN("lan"), n.LAN("far"))
		nas, laptop := n.Host("nas", n.LAN("far")), n.Host("laptop")
		serve(t, n.Host("near"), plain{})
		multicast := n.Tap(func(p memnet.Packet) bool { return p.From == laptop && !p.Stream })
		f := find(t, laptop, discovery.Config{Locators: []string{"nas", "nowhere"}})
		f.fails("locator nas:7160: ", "connection refused", "locator nowhere:7160: ", "no such host")
		time.Sleep(time.Hour)
		r := serve(t, nas, inGroups("lab"))
		f.sees(2*time.Second, r)
		f.told("discovered")
		check(t, r.SetGroups("attic"))
		f.told("")
		check(t, f.SetGroups("lab"))
		f.fails(`locator nas:7160: is in group "attic"`)
		check(t, r.SetGroups("lab"))
		f.sees(2*time.Second, r)
		if len(multicast.Packets()) > 0 {
			t.Error("locators did not turn multicast off")
		}
	})
}

func TestManyLeadsAreOneRegistrar(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		nas, laptop := n.Host("nas"), n.Host("laptop")
		nas.Attach("wlan0", n.LAN("air"), "192.168.1.1/24", "fd00::1/64", "fe80::1/64")
		laptop.Attach("wlan0", n.LAN("air"), "192.168.1.2/24", "fd00::2/64", "fe80::2/64")
		r := serve(t, nas, plain{})
		f := find(t, laptop, discovery.Config{Locators: []string{"nas", "fd00::1"}, Multicast: true})
		time.Sleep(time.Minute)
		check(t, f.SetLocators())
		time.Sleep(time.Minute)
		check(t, f.SetLocators("fd00::1"))
		time.Sleep(time.Minute)
		f.sees(atOnce, r)
		f.told("discovered")
	})
}

func TestSettingALocatorTurnsMulticastOff(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		named, other := serve(t, n.Host("nas"), plain{}), serve(t, n.Host("other"), plain{})
		f := find(t, n.Host("laptop"), discovery.Config{})
		f.sees(atOnce, named, other)
		check(t, f.SetLocators("nas"))
		f.sees(atOnce, named)
	})
}

func TestDiscardIsNoBan(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		r := serve(t, n.Host("nas"), plain{})
		f := find(t, n.Host("laptop"), discovery.Config{})
		before := f.sees(atOnce, r)[0]
		f.told("discovered")
		f.Discard(r.id)
		if after := f.sees(time.Second, r)[0]; after.Conn == before.Conn {
			t.Error("the connection was kept")
		}
		f.told("discarded discovered")
		for event := range f.Watch(t.Context()) {
			if event.Kind != discovery.Discovered || event.Registrar.ID != r.id {
				t.Errorf("a new listener was told %+v", event)
			}
			break
		}
	})
}

func TestRestarts(t *testing.T) {
	for name, restart := range map[string]func(*memnet.Host, registrar){
		"clean": func(*memnet.Host, registrar) {},
		"kill":  func(h *memnet.Host, _ registrar) { h.Kill() },
		"crash": func(h *memnet.Host, _ registrar) { h.Crash(); h.Restart() },
	} {
		for _, port := range []int{7160, 7200} {
			t.Run(fmt.Sprint(name, port), func(t *testing.T) {
				inMemory(t, func(t *testing.T, n *memnet.Network) {
					nas := n.Host("nas")
					var log strings.Builder
					r := serve(t, nas, plain{})
					f := find(t, n.Host("laptop"), discovery.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
					time.Sleep(time.Minute)
					restart(nas, r)
					r.stop()
					r = serve(t, nas, plain{ID: r.id, Port: port})
					time.Sleep(100 * time.Millisecond)
					conn := f.sees(atOnce, r)[0].Conn
					time.Sleep(15 * time.Minute)
					check(t, conn.Ping(t.Context()))
					f.sees(atOnce, r)
					f.Close()
					if log.Len() > 0 {
						t.Error(log.String())
					}
				})
			})
		}
	}
}

func TestCopiedStateIsReportedOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		original := serve(t, n.Host("pi1"), plain{})
		clone := serve(t, n.Host("pi2"), plain{ID: original.id})
		var log strings.Builder
		f := find(t, n.Host("laptop"), discovery.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		time.Sleep(10 * time.Minute)
		f.told("discovered discovered")
		n.Host("laptop").CutConnections()
		time.Sleep(time.Minute)
		f.sees(atOnce, original, clone)
		f.Close()
		if text := log.String(); strings.Count(text, "one ID") != 1 || !strings.Contains(text, "pi1") || !strings.Contains(text, "pi2") {
			t.Errorf("the log says:\n%s", text)
		}
	})
}

type keyed struct {
	place
	key secure.Key
}

func (k keyed) Context(ctx context.Context) context.Context {
	return secure.With(k.place.Context(ctx), secure.FromKey(k.key))
}

func TestAWrongKeyIsADenial(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		key, laptop := secure.NewKey(), n.Host("laptop")
		r := serve(t, keyed{n.Host("nas"), key}, plain{})
		for _, stranger := range []place{laptop, keyed{laptop, secure.NewKey()}} {
			if denied := find(t, stranger, discovery.Config{}).fails("key"); !denied {
				t.Error("no denial")
			}
		}
		if denied := find(t, laptop, discovery.Config{Groups: []string{"lab"}}).fails(); denied {
			t.Error("a denial by a registrar that is not wanted")
		}
		find(t, keyed{laptop, key}, discovery.Config{}).sees(atOnce, r)

		var log strings.Builder
		waiting := find(t, laptop, discovery.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		time.Sleep(time.Hour)
		if waiting.Close(); strings.Count(log.String(), "needs a key") == 0 || strings.Count(log.String(), "WARN") != 1 {
			t.Errorf("a Finder that only waited logged %q", &log)
		}
	})
}

func TestCloseLeavesNothingOpen(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		nas, laptop := n.Host("nas"), n.Host("laptop")
		r := serve(t, nas, plain{Every: time.Second})
		f := find(t, laptop, discovery.Config{Locators: []string{"10.1.9.9"}, Multicast: true})
		f.sees(atOnce, r)
		start := time.Now()
		f.Close()
		r.stop()
		if took := time.Since(start); took > 0 || laptop.Sockets() > 0 || nas.Sockets() > 0 {
			t.Errorf("closing took %s, and left %d and %d sockets", took, laptop.Sockets(), nas.Sockets())
		}
		if _, err := f.Await(t.Context()); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Await after Close: %v", err)
		}
	})
}

func TestBadConfiguration(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		host := n.Host("nas")
		ctx, id := host.Context(t.Context()), uuid.New()
		server := remote.NewServer(ctx, remote.ServerConfig{})
		defer server.Close()
		for phrase, cfg := range map[string]discovery.AnnouncerConfig{
			"needs an ID":          {Port: 1},
			"port":                 {ID: id},
			"1s apart":             {ID: id, Port: 1, Every: time.Millisecond},
			"only for finding":     {ID: id, Port: 1, Groups: []string{"*"}},
			"commas":               {ID: id, Port: 1, Groups: []string{"a,b"}},
			"group name length":    {ID: id, Port: 1, Groups: []string{strings.Repeat("g", 64)}},
			"groups per registrar": {ID: id, Port: 1, Groups: strings.Split("abcdefghijklmnopq", "")},
			"bad address":          {ID: id, Advertise: "http://nas"},
			"interface pattern":    {ID: id, Port: 1, Interfaces: []string{"eth["}},
		} {
			_, err := discovery.Announce(ctx, server, cfg)
			if refused := errors.Is(err, fault.ErrInvalid) || errors.Is(err, fault.ErrLimit); !refused || !strings.Contains(err.Error(), phrase) {
				t.Errorf("want an error about %q, got %v", phrase, err)
			}
		}
		for _, cfg := range []discovery.Config{{Groups: []string{"a\n."}}, {Locators: []string{"nas:0"}}, {Interfaces: []string{""}}} {
			if _, err := discovery.NewFinder(ctx, cfg); !errors.Is(err, fault.ErrInvalid) {
				t.Errorf("%+v: %v", cfg, err)
			}
		}
		if host.Sockets() > 0 {
			t.Error("a refusal left sockets open")
		}
	})
}
