package server

import "context"

// DNSConfig sets up the dns service.
type DNSConfig struct{}

type dnsState struct{}

func (s *Server) startDNS(context.Context) error { return nil }
