// Package site starts servers and nodes on the hosts of a network in memory, for
// tests under testing/synctest. Whatever it starts is closed when the test ends.
package site

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/server"
)

// A Site is a network whose hosts each have a state directory. Make it inside the bubble.
type Site struct {
	*memnet.Network
	t    testing.TB
	root string
}

// New returns a site with no hosts. A host comes into being when it is first named.
func New(t testing.TB) *Site { return &Site{Network: memnet.New(), t: t, root: t.TempDir()} }

// State returns a host's state directory.
func (s *Site) State(host string) string { return filepath.Join(s.root, host) }

// Context returns a context under which code runs on a host.
func (s *Site) Context(host string) context.Context { return s.Host(host).Context(s.t.Context()) }

// Logger returns a logger that writes warnings to the test's output.
func (s *Site) Logger(host string) *slog.Logger {
	return slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})).With("host", host)
}

// OnDisk makes a server keep its data in its host's state directory.
func OnDisk(config *server.Config) { config.Memory = false }

// Server starts a server on a host. It keeps its data in memory unless a change says otherwise.
func (s *Site) Server(host string, changes ...func(*server.Config)) *server.Server {
	s.t.Helper()
	config := server.Config{Memory: true, State: s.State(host), Logger: s.Logger(host)}
	for _, change := range changes {
		change(&config)
	}
	started, err := server.Start(s.Context(host), config)
	if err != nil {
		s.t.Fatalf("starting a server on %s: %v", host, err)
	}
	s.t.Cleanup(func() { started.Close() })
	return started
}

// Node joins from a host.
func (s *Site) Node(host string, options ...djinn.Option) *djinn.Node {
	s.t.Helper()
	defaults := []djinn.Option{djinn.IgnoreEnvironment(), djinn.State(s.State(host)), djinn.Logger(s.Logger(host))}
	node, err := djinn.Join(s.Context(host), append(defaults, options...)...)
	if err != nil {
		s.t.Fatalf("joining from %s: %v", host, err)
	}
	s.t.Cleanup(func() { node.Close() })
	return node
}

// Kill ends a host's programs as SIGKILL does, as far as the network can tell,
// and closes them. Their last writes to disk are those of a clean stop.
func (s *Site) Kill(host string, programs ...interface{ Close() error }) {
	s.Host(host).Kill()
	for _, program := range programs {
		program.Close()
	}
}
