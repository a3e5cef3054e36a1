package remote

import (
	"container/list"
	"context"
	"errors"
	"net"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	acceptRetry = 100 * time.Millisecond
	// maxGreeting caps the connections that have yet to finish their hello. The
	// oldest gives way, so strangers who stay silent cannot shut members out.
	maxGreeting = 2048
)

func (s *Server) acceptLoop(listener net.Listener) {
	for {
		raw, err := listener.Accept()
		if err == nil {
			place := s.startGreeting(raw)
			s.running.Go(func() { s.serveSocket(raw, place) })
			continue
		}
		if errors.Is(err, net.ErrClosed) || s.ctx.Err() != nil {
			return
		}
		// Most likely out of file descriptors, which passes.
		s.config.Logger.Warn("cannot accept a connection", "err", err)
		wake.Within(s.ctx, acceptRetry, nil)
	}
}

func (s *Server) startGreeting(raw net.Conn) *list.Element {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.greeting.Len() >= maxGreeting {
		s.greeting.Remove(s.greeting.Front()).(net.Conn).Close()
	}
	return s.greeting.PushBack(raw)
}

// serveSocket owns one accepted connection to its end.
func (s *Server) serveSocket(raw net.Conn, place *list.Element) {
	defer raw.Close()
	stop := context.AfterFunc(s.ctx, func() { raw.Close() })
	socket, serve, err := s.welcome(raw)
	stop()
	s.mu.Lock()
	s.greeting.Remove(place)
	s.mu.Unlock()
	if err != nil {
		s.config.Logger.Debug("refused a connection", "from", raw.RemoteAddr(), "err", err)
		return
	}
	defer s.connections.Add(-1)
	serve(socket)
}

// welcome runs TLS and the hello. If it succeeds the connection has been counted.
func (s *Server) welcome(raw net.Conn) (socket net.Conn, serve func(net.Conn), err error) {
	if err := raw.SetDeadline(time.Now().Add(helloTimeout)); err != nil {
		return nil, nil, err
	}
	if socket, err = secure.Server(s.ctx, raw); errors.Is(err, ErrDenied) && !errors.Is(err, secure.ErrNoKey) {
		linger(raw) // TLS has sent its own refusal
		return nil, nil, err
	} else if err != nil {
		return nil, nil, refuse(raw, err)
	}
	offer, err := readHello(socket)
	if err != nil {
		return nil, nil, refuse(socket, err)
	}
	if serve, err = s.protocol(offer.Then); err != nil {
		return nil, nil, refuse(socket, err)
	}
	if open := int(s.connections.Add(1)); open > s.config.MaxConnections {
		s.connections.Add(-1)
		return nil, nil, refuse(socket, fault.Limit("connections", open, s.config.MaxConnections))
	}
	if err := errors.Join(writeHello(socket, offer.Then), raw.SetDeadline(time.Time{})); err != nil {
		s.connections.Add(-1)
		return nil, nil, err
	}
	return socket, serve, nil
}

// isRefusal tells a fault of the peer's, which it should hear of, from a broken connection.
func isRefusal(err error) bool {
	return errors.Is(err, ErrInvalid) || errors.Is(err, ErrLimit) || errors.Is(err, ErrDenied)
}

// refuse tells the peer of err if it is a refusal, and returns err.
func refuse(socket net.Conn, err error) error {
	if isRefusal(err) && writeFrame(socket, &frame{kind: kindError, err: err}, nil) == nil {
		linger(socket)
	}
	return err
}

// protocol returns what serves a connection whose hello asked for name.
func (s *Server) protocol(name string) (func(net.Conn), error) {
	if name == "" {
		return s.serveCalls, nil
	}
	s.mu.RLock()
	serve := s.protocols[name]
	s.mu.RUnlock()
	if serve == nil {
		return nil, fault.Invalidf("the protocol %.64q is not offered at this address", name)
	}
	return func(socket net.Conn) {
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		defer context.AfterFunc(ctx, func() { socket.Close() })()
		serve(withPeer(ctx, socket, ctx.Done()), socket)
	}, nil
}

// A Peer is the connection that a call arrived on. Calls on one connection see the same Peer.
type Peer struct {
	// Addr is the caller's address.
	Addr net.Addr
	// Local says that the caller is on this machine.
	Local bool
	// Identity is the caller's name, as a site CA certified it. Without one it is empty.
	Identity string
	// Done is closed when the connection ends.
	Done <-chan struct{}
}

type peerKey struct{}

// PeerFrom returns the caller of the method that was given ctx, or nil outside a method.
func PeerFrom(ctx context.Context) *Peer {
	peer, _ := ctx.Value(peerKey{}).(*Peer)
	return peer
}

func withPeer(ctx context.Context, socket net.Conn, done <-chan struct{}) context.Context {
	peer := &Peer{Addr: socket.RemoteAddr(), Local: network.IsLocal(socket), Identity: secure.PeerOf(socket).Name, Done: done}
	return context.WithValue(secure.WithCaller(ctx, socket), peerKey{}, peer)
}
