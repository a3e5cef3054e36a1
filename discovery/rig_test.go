package discovery_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/remote"
)

// A place is a host, in memory or in the lab.
type place interface {
	Context(context.Context) context.Context
}

func inMemory(t *testing.T, test func(t *testing.T, n *memnet.Network)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, memnet.New()) })
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type registrar struct {
	*discovery.Announcer
	id     uuid.UUID
	server *remote.Server
}

func (r registrar) stop() {
	r.Close()
	r.server.Close()
}

// serve starts a registrar, by default with a new ID and at the default port.
func serve(t *testing.T, on place, cfg discovery.AnnouncerConfig) registrar {
	t.Helper()
	ctx := on.Context(t.Context())
	if cfg.ID == uuid.Nil {
		cfg.ID = uuid.New()
	}
	if cfg.Port == 0 {
		cfg.Port = discovery.DefaultPort
	}
	links, err := network.Watch(ctx, cfg.Interfaces)
	check(t, err)
	t.Cleanup(links.Close)
	listener, err := network.Listen(ctx, links, cfg.Port)
	check(t, err)
	r := registrar{id: cfg.ID, server: remote.NewServer(ctx, remote.ServerConfig{Logger: slog.New(slog.DiscardHandler)})}
	r.server.Serve(listener)
	r.Announcer, err = discovery.Announce(ctx, r.server, cfg)
	check(t, err)
	t.Cleanup(r.stop)
	return r
}

type plain = discovery.AnnouncerConfig

func inGroups(groups ...string) discovery.AnnouncerConfig { return plain{Groups: groups} }

// A seeker is a Finder whose events are recorded.
type seeker struct {
	*discovery.Finder
	t *testing.T

	mu    sync.Mutex
	kinds []string
}

func find(t *testing.T, on place, cfg discovery.Config) *seeker {
	t.Helper()
	finder, err := discovery.NewFinder(on.Context(t.Context()), cfg)
	check(t, err)
	t.Cleanup(func() { finder.Close() })
	s := &seeker{Finder: finder, t: t}
	go func() {
		for event := range finder.Watch(t.Context()) {
			s.mu.Lock()
			s.kinds = append(s.kinds, string(event.Kind))
			s.mu.Unlock()
		}
	}()
	return s
}

// sees waits until exactly the wanted registrars are in reach, and returns them.
func (s *seeker) sees(within time.Duration, wanted ...registrar) []discovery.Registrar {
	s.t.Helper()
	var want []string
	for _, r := range wanted {
		want = append(want, r.id.String())
	}
	slices.Sort(want)
	for timeout := time.After(within); ; {
		found, changed := s.Current()
		var got []string
		for _, r := range found {
			got = append(got, r.ID.String())
		}
		if slices.Sort(got); slices.Equal(got, want) {
			return found
		}
		select {
		case <-changed:
		case <-timeout:
			s.t.Fatalf("after %s the registrars are %v, want %v", within, got, want)
		}
	}
}

// reaches waits until the only registrar is connected at addr.
func (s *seeker) reaches(within time.Duration, addr string) {
	s.t.Helper()
	for timeout := time.After(within); ; {
		found, changed := s.Current()
		if len(found) == 1 && found[0].Addr == addr {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			s.t.Fatalf("after %s the registrars are %v, want one at %s", within, found, addr)
		}
	}
}

// told checks the kinds of the events since it was last called.
func (s *seeker) told(want string) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := strings.Join(s.kinds, " "); got != want {
		s.t.Fatalf("events %q, want %q", got, want)
	}
	s.kinds = nil
}

// fails checks that Await finds nothing, and says each of the phrases.
// It reports whether the failure is a denial.
func (s *seeker) fails(phrases ...string) (denied bool) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Second)
	defer cancel()
	found, err := s.Await(ctx)
	if !errors.Is(err, discovery.ErrNoRegistrar) {
		s.t.Fatalf("Await gave %v, %v; want ErrNoRegistrar", found, err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			s.t.Errorf("the error lacks %q:\n%v", phrase, err)
		}
	}
	return errors.Is(err, remote.ErrDenied)
}

// atOnce is a wait in which no timer of the protocol fires.
const atOnce = time.Millisecond
