package remote

import (
	"cmp"
	"container/list"
	"context"
	"log/slog"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
)

// ServerConfig tunes a [Server]. The zero value gives the defaults.
type ServerConfig struct {
	// MaxConnections caps open connections. The default is 16,384.
	MaxConnections int
	// MaxCalls caps the calls and streams in progress on one connection. The default is 16,384.
	MaxCalls int
	// MaxCallMemory caps the bytes that calls in progress hold, over all connections.
	// Past it, each connection may still hold 256 KiB. The default is 256 MiB.
	MaxCallMemory int
	// Logger hears of panics, refused connections and types that cannot travel. The default is [slog.Default].
	Logger *slog.Logger
}

const (
	defaultMaxConnections = 16384
	defaultMaxCallMemory  = 256 << 20
	defaultMaxCalls       = 16384
)

// A Server answers calls to any number of named services.
type Server struct {
	config      ServerConfig
	ctx         context.Context // ends at Close
	cancel      context.CancelFunc
	running     sync.WaitGroup
	connections atomic.Int64
	memory      budget

	mu        sync.RWMutex
	services  map[string]*service
	protocols map[string]func(context.Context, net.Conn)
	distant   map[*link]network.Caller // the callers on other machines
	greeting  list.List                // of net.Conn, oldest first
}

type service struct {
	methods Methods
	ctx     context.Context // ends when the service is removed
	cancel  context.CancelFunc
}

// NewServer returns a server with no services. Methods see ctx's values; its
// cancellation is ignored.
func NewServer(ctx context.Context, config ServerConfig) *Server {
	config.MaxConnections = cmp.Or(config.MaxConnections, defaultMaxConnections)
	config.MaxCalls = cmp.Or(config.MaxCalls, defaultMaxCalls)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &Server{config: config, services: map[string]*service{}, protocols: map[string]func(context.Context, net.Conn){}}
	s.distant = map[*link]network.Caller{}
	s.memory.limit = cmp.Or(config.MaxCallMemory, defaultMaxCallMemory)
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

// Handle offers the union of sets under name, in place of any earlier service of that name.
func (s *Server) Handle(name string, sets ...Methods) {
	added := &service{methods: Methods{}}
	for _, set := range sets {
		maps.Copy(added.methods, set)
	}
	if refusal, doubt := added.methods.inspect(); refusal != nil {
		s.config.Logger.Error("a method has a type that cannot travel", "service", name, "err", refusal)
	} else if doubt != nil {
		s.config.Logger.Warn("a method has a field that must stay empty, since it cannot travel", "service", name, "err", doubt)
	}
	added.methods[listMethod] = Func(added.methods.describe)
	added.ctx, added.cancel = context.WithCancel(context.Background())

	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.services[name]; earlier != nil {
		earlier.cancel()
	}
	s.services[name] = added
}

// Remove withdraws a service. Its streams end; calls in progress finish.
func (s *Server) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if removed := s.services[name]; removed != nil {
		removed.cancel()
		delete(s.services, name)
	}
}

func (s *Server) find(serviceName, methodName string) (*service, Method, error) {
	s.mu.RLock()
	found := s.services[serviceName]
	s.mu.RUnlock()
	if found == nil {
		return nil, Method{}, fault.Errorf(ErrUnreachable, "service %.64q is not at this address", serviceName)
	}
	method := found.methods[methodName]
	if method.run == nil {
		return nil, Method{}, fault.Errorf(ErrNoMethod, "no method %.64q; the service has: %s",
			methodName, strings.Join(found.methods.listed(), ", "))
	}
	return found, method, nil
}

// Serve starts to accept connections from listener, and returns at once. The
// server closes the listener when it is closed itself.
func (s *Server) Serve(listener net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		listener.Close()
		return
	}
	s.running.Go(func() {
		<-s.ctx.Done()
		listener.Close()
	})
	s.running.Go(func() { s.acceptLoop(listener) })
}

// Close stops listening, ends every connection, and waits for methods to return.
func (s *Server) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
	return nil
}
