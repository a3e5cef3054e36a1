package server

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/gateway/dnsapi"
	"github.com/djinn/djinn/lookup"
)

// DNSConfig sets up the DNS server for the zone "djinn.". A server with a key
// shows only the types that its [BridgeConfig] exports.
type DNSConfig struct {
	// Listen is "HOST:PORT", or ":PORT" for every interface in use. With none there is no DNS server.
	Listen string
}

// DNSAddr returns a "host:port" at which the server answers DNS, or "" if it does not.
func (s *Server) DNSAddr() string { return s.dnsAddr }

func (s *Server) startDNS(ctx context.Context) error {
	if s.config.DNS.Listen == "" {
		return nil
	}
	gateway, err := dnsapi.Start(ctx, dnsapi.Config{
		Listen: s.config.DNS.Listen, Interfaces: s.config.Interfaces, Client: s.node.Client,
		Exports: s.exportsToDNS, Logger: s.logger,
		Remaining: func(id uuid.UUID) time.Duration {
			_, remaining, _ := s.registrar.Lease(id)
			return remaining
		},
	})
	if err != nil {
		return err
	}
	s.onClose(infallible(gateway.Close))
	s.dnsAddr = gateway.Addr().String()
	s.logger.Info("serving DNS", "addr", s.dnsAddr)
	return nil
}

func (s *Server) exportsToDNS(serviceType string) bool {
	return s.credentials == nil || slices.ContainsFunc(s.config.Bridge.Export, lookup.Item{Types: []string{serviceType}}.Is)
}
