// Package httpapi offers Djinn over HTTP and JSON, to programs that are not written in Go.
// It is a client of the group like any other: all that it does goes through one node.
package httpapi

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup/registrar"
	"github.com/djinn/djinn/space"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// closeGrace is how long requests in progress have to send their last words.
	closeGrace = time.Second
)

// Config describes a gateway.
type Config struct {
	Node *djinn.Node
	// Server describes the process that the gateway is in.
	Server shape.Server
	// Registrar is that server's, which knows what is left of each lease.
	Registrar *registrar.Registrar
	// StoreName is the name or ID of that server's store, and NeedsStore says that it is not ready without one.
	StoreName  string
	NeedsStore bool

	// Hosts are the names that requests may use, beside localhost and the listener's addresses.
	Hosts []string
	// Tokens, if there are any, guard all but the health check and the static files.
	Tokens Tokens
	// NeedToken refuses those requests even when there are no Tokens.
	NeedToken bool
	// TLS turns on HTTPS.
	TLS    *tls.Config
	Limits Limits
	Logger *slog.Logger
}

// A Gateway serves the API, the dashboard and the metrics on one listener.
type Gateway struct {
	config   Config
	node     *djinn.Node
	store    *space.Store
	ownStore storeWatch
	server   *http.Server
	streams  *streamTable
	backend  *api.Backend
	bodies   bodyBudget
	metrics  http.Handler
	requests *prometheus.CounterVec
	denials  rate.Sometimes
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Start serves on listener until Close. Requests see ctx's values; its cancellation is ignored.
func Start(ctx context.Context, listener net.Listener, config Config) *Gateway {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	g := &Gateway{
		config: config, node: config.Node, store: config.Node.Store(), stop: stop,
		streams: &streamTable{ctx: ctx, limits: config.Limits, byID: map[string]*stream{}},
		backend: api.NewBackend(config.Node, config.Server.ID),
		bodies:  bodyBudget{limit: config.Limits.BodyBytes},
		denials: rate.Sometimes{Interval: time.Second},
	}
	g.requests, g.metrics = newMetrics(ctx, g)
	g.server = &http.Server{
		Handler:           g.handler(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnState:         g.countConnection,
		TLSConfig:         config.TLS,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       ioTimeout,
		WriteTimeout:      ioTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
	g.running.Go(func() {
		if err := g.serve(netutil.LimitListener(listener, config.Limits.Connections)); !errors.Is(err, http.ErrServerClosed) {
			config.Logger.Error("HTTP stopped", "error", err)
		}
	})
	return g
}

func (g *Gateway) serve(listener net.Listener) error {
	defer listener.Close()
	if g.config.TLS != nil {
		return g.server.ServeTLS(listener, "", "")
	}
	return g.server.Serve(listener)
}

// countConnection lets Close wait for the goroutine of each connection.
func (g *Gateway) countConnection(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		g.running.Add(1)
	case http.StateClosed:
		g.running.Done()
	}
}

// Close ends every request and stream, and waits for them.
func (g *Gateway) Close() error {
	g.stop()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	err := g.server.Shutdown(ctx)
	if err != nil {
		err = g.server.Close()
	}
	g.running.Wait()
	g.streams.close()
	return err
}
