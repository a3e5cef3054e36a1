// Package dnsapi answers unicast DNS questions about items, in the zone "djinn.".
//
// The rules are in zone, which turns one message into another. A [Server] feeds
// it from a watch and from sockets.
package dnsapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/lookup"
)

// Config sets up a [Server].
type Config struct {
	// Listen is "HOST:PORT", or ":PORT" for the addresses of Interfaces.
	Listen     string
	Interfaces []string
	// Client is where the items come from.
	Client *lookup.Client
	// Exports reports whether items are shown under a service type.
	Exports func(serviceType string) bool
	// Remaining returns what is left of an item's lease, or zero if that is unknown.
	Remaining func(id uuid.UUID) time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Server answers over UDP and TCP, on one port.
type Server struct {
	config Config
	logger *slog.Logger
	addr   netip.AddrPort
	// links follows every interface, to tell which askers are on a link.
	links *network.Links

	// life ends at Close, and every socket with it.
	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu   sync.RWMutex // guards zone
	zone *zone
}

// Start returns a server that knows the present items. The context bounds the start only: call Close.
func Start(ctx context.Context, config Config) (*Server, error) {
	host, portText, err := net.SplitHostPort(config.Listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, fault.Invalidf("bad address for DNS, %q: want HOST:PORT or :PORT", config.Listen)
	}
	s := &Server{config: config, logger: cmp.Or(config.Logger, slog.Default()), zone: newZone(config.Exports)}
	s.life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if s.links, err = s.watchLinks([]string{"*"}); err == nil {
		err = s.followItems(ctx)
	}
	if err == nil {
		err = s.listen(host, uint16(port))
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("serving DNS at %s: %w", config.Listen, err)
	}
	return s, nil
}

// Addr returns where the server listens.
func (s *Server) Addr() netip.AddrPort { return s.addr }

// Close stops the server and waits. It can be repeated.
func (s *Server) Close() {
	s.stop()
	s.tasks.Wait()
}

func (s *Server) atClose(f func()) {
	s.tasks.Go(func() {
		<-s.life.Done()
		f()
	})
}

func (s *Server) watchLinks(patterns []string) (*network.Links, error) {
	links, err := network.Watch(s.life, patterns)
	if err == nil {
		s.atClose(links.Close)
	}
	return links, err
}

// followItems keeps the zone up to date, and returns once it is filled.
func (s *Server) followItems(ctx context.Context) error {
	filled := make(chan error, 1)
	report := func(err error) {
		select {
		case filled <- err:
		default:
		}
	}
	s.tasks.Go(func() {
		for event, err := range s.config.Client.Watch(s.life, lookup.Template{}) {
			if err != nil || event.Kind == lookup.Synced {
				report(err)
			}
			s.apply(event)
		}
	})
	select {
	case err := <-filled:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) apply(event lookup.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch event.Kind {
	case lookup.Added, lookup.Changed:
		s.zone.put(event.Item)
	case lookup.Removed:
		s.zone.remove(event.ID)
	case lookup.Synced, lookup.Stale:
	}
}

func (s *Server) respond(packet []byte, from, to netip.Addr, stream bool) []byte {
	ifaces, _ := s.links.Current()
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.zone.respond(request{packet: packet, from: locate(from, ifaces), to: to, stream: stream}, s.config.Remaining)
}
