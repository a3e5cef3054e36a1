package remote

import (
	"net/netip"
	"time"

	"github.com/djinn/djinn/internal/base/network"
)

// Callers describes the open connections from other machines. It is for Djinn's own packages.
func (s *Server) Callers() []network.Caller {
	s.mu.RLock()
	defer s.mu.RUnlock()
	callers := make([]network.Caller, 0, len(s.distant))
	for l, caller := range s.distant {
		caller.Silence = l.silence()
		callers = append(callers, caller)
	}
	return callers
}

// listCaller makes Callers report l until unlist is called.
func (s *Server) listCaller(l *link) (unlist func()) {
	from, _ := netip.ParseAddrPort(l.conn.RemoteAddr().String())
	to, _ := netip.ParseAddrPort(l.conn.LocalAddr().String())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.distant[l] = network.Caller{From: from.Addr(), To: to.Addr()}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.distant, l)
	}
}

// silence is how long nothing has been heard, in whole heartbeats.
func (l *link) silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.heard.Load() {
		return 0
	}
	return time.Duration(l.silent) * heartbeat
}
