package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/gateway/httpapi"
	"github.com/djinn/djinn/internal/gateway/shape"
)

const defaultHTTPAddr = "127.0.0.1:7161"

// HTTPConfig sets up the HTTP API, the dashboard and the metrics. The zero value leaves them off.
type HTTPConfig struct {
	Enabled bool
	// Listen is "HOST:PORT" or ":PORT". The default is 127.0.0.1:7161, or a free port if that is busy.
	Listen string
	// TokenFile lists the bearer tokens to accept, one to a line. Listening off the
	// loopback needs one. A server with a key answers only its health check without one.
	TokenFile string
	// Hosts are the names by which requests may call the server, beside its addresses and its host's own name.
	Hosts []string
	// TLS turns on HTTPS.
	TLS *tls.Config
}

// HTTPAddr returns the "host:port" at which HTTP listens, or "" if it is off.
func (s *Server) HTTPAddr() string { return s.httpAddr }

func (s *Server) startHTTP(ctx context.Context) error {
	config := s.config.HTTP
	if !config.Enabled {
		return nil
	}
	tokens, err := httpapi.TokensFor(config.Listen, config.TokenFile)
	if err != nil {
		return err
	}
	listener, err := s.listenHTTP(ctx)
	if err != nil {
		return fmt.Errorf("HTTP: %w", err)
	}
	s.httpAddr = listener.Addr().String()

	host := network.From(ctx).Hostname()
	hosts := slices.Clone(config.Hosts)
	if len(tokens) > 0 {
		// Anyone on the LAN can claim these names, so a server without a token does not trust them.
		hosts = append(hosts, host, host+".local", config.Listen)
	}
	keyed := secure.From(ctx) != nil
	s.closeLater(httpapi.Start(ctx, listener, httpapi.Config{
		Node: s.node, Registrar: s.registrar, Logger: s.logger,
		StoreName: s.storeName(), NeedsStore: !s.config.Store.Off,
		Server: shape.Server{ID: s.id, Host: host, Groups: s.config.Groups, Addr: s.Addr()},
		Hosts:  hosts, Tokens: tokens, NeedToken: keyed, TLS: config.TLS,
		Limits: httpapi.Limits{
			Connections: s.shares.httpConnections, Streams: s.shares.httpStreams,
			ReplayBytes: s.shares.httpReplayBytes, BodyBytes: s.shares.httpRequestBodyBytes,
		},
	}))

	url := "http://" + dialable(listener.Addr(), host) + "/"
	if config.TLS != nil {
		url = "https" + strings.TrimPrefix(url, "http")
	}
	s.logger.Info("serving HTTP and the dashboard", "url", url)
	if keyed && len(tokens) == 0 {
		s.logger.Warn("HTTP is locked, since the group has a key: make a token with 'djinn token new -o FILE', and add --http-token-file FILE")
	}
	return nil
}

// dialable names the host in place of a listener's "every address".
func dialable(addr net.Addr, host string) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return net.JoinHostPort(host, strconv.Itoa(tcp.Port))
	}
	return addr.String()
}

func (s *Server) listenHTTP(ctx context.Context) (net.Listener, error) {
	stack := network.From(ctx)
	listener, err := stack.Listen(ctx, cmp.Or(s.config.HTTP.Listen, defaultHTTPAddr))
	if s.config.HTTP.Listen == "" && network.IsAddrInUse(err) {
		s.logger.Info("the default HTTP port is busy, so a free one is used", "busy", defaultHTTPAddr)
		return stack.Listen(ctx, "127.0.0.1:0")
	}
	return listener, err
}
