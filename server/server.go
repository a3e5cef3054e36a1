// Package server runs Djinn's services in one process: what "djinn serve" does,
// for programs and tests to embed.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/memory"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/lookup/registrar"
	"github.com/djinn/djinn/remote"
)

// A Server is a registrar and the services around it, on one port.
type Server struct {
	config    Config
	shares    shares
	logger    *slog.Logger
	id        uuid.UUID
	identity  *statedir.Secret
	dataDir   string // empty in memory
	remote    *remote.Server
	registrar *registrar.Registrar
	node      *djinn.Node
	store     interface{ Name() string } // nil if it is off; *host.Host would have importers compile its generic types
	listening

	credentials       *secure.Credentials // nil in an open group
	dnsAddr, httpAddr string

	closers  []func() error
	closing  sync.Once
	closeErr error
}

// Start returns a server that is ready for clients. The context bounds the start only: call Close.
func Start(ctx context.Context, config Config) (*Server, error) {
	if len(config.Groups) == 0 {
		config.Groups = []string{discovery.DefaultGroup}
	}
	budget, err := memory.Resolve(config.MaxMemory)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, logger: cmp.Or(config.Logger, slog.Default())}
	s.shares = divide(budget, &s.config)
	ctx, err = s.loadKeys(client.WithHistory(ctx, s.shares.nodeEvents))
	if err == nil {
		err = s.openState()
	}
	if err == nil {
		err = s.start(statedir.With(ctx, s.identity))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		s.startLookup, s.startStore, s.startBus, s.startBonjour, s.startDNS, s.startHTTP,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// openState takes the data directory of the server's groups.
func (s *Server) openState() (err error) {
	if s.config.Memory {
		s.id, s.identity = uuid.New(), statedir.Ephemeral()
		return nil
	}
	if s.identity, err = statedir.Open(s.config.State); err != nil {
		return err
	}
	state, err := statedir.Dir(s.config.State)
	if err != nil {
		return err
	}
	groups := slices.Compact(slices.Sorted(slices.Values(s.config.Groups)))
	s.id = s.identity.ID(append([]string{"registrar"}, groups...)...)
	for i, group := range groups {
		groups[i] = url.QueryEscape(group)
	}
	s.dataDir = filepath.Join(state, "group-"+strings.Join(groups, ","))
	lock, err := statedir.TryLock(filepath.Join(s.dataDir, "server.lock"))
	if errors.Is(err, statedir.ErrLocked) {
		return fault.Invalidf("%s is in use by another server; a second one needs its own --state, or --memory", s.dataDir)
	} else if err != nil {
		return fmt.Errorf("data directory: %w", err)
	}
	s.closeLater(lock)
	return nil
}

// onClose adds a step to Close, which takes them last first. It is for use during Start.
func (s *Server) onClose(f func() error) { s.closers = append(s.closers, f) }

func (s *Server) closeLater(c io.Closer) { s.onClose(c.Close) }

// ID returns the registrar's ID. It outlasts restarts, unless the server is in memory.
func (s *Server) ID() uuid.UUID { return s.id }

// Node returns the server's own member of its groups, which the embedding program may use too.
func (s *Server) Node() *djinn.Node { return s.node }

// Close says goodbye, saves what there is to save, and waits for everything to stop.
func (s *Server) Close() error {
	s.closing.Do(func() {
		for _, closer := range slices.Backward(s.closers) {
			s.closeErr = errors.Join(s.closeErr, closer())
		}
	})
	return s.closeErr
}
