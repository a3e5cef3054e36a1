package remote

import (
	"context"
	"net"

	"github.com/djinn/djinn/internal/base/handover"
)

// DialProtocol is [Dial] for a connection that then speaks another protocol,
// with no heartbeats. It is for Djinn's own packages, which alone can name one.
func DialProtocol(ctx context.Context, protocol handover.Protocol, addrs ...string) (net.Conn, error) {
	return open(ctx, protocol.String(), addrs)
}

// HandleProtocol gives serve each connection from [DialProtocol], on a goroutine
// of its own. The connection is closed when serve returns or the server closes,
// and then serve's context ends. A nil serve withdraws the protocol. It is for
// Djinn's own packages.
func (s *Server) HandleProtocol(protocol handover.Protocol, serve func(ctx context.Context, conn net.Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.protocols[protocol.String()] = serve
}
