package remote

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/djinn/djinn/internal/fault"
	"github.com/djinn/djinn/internal/network"
)

// A Peer is the connection that a call arrived on. Calls on one connection see the same Peer.
type Peer struct {
	// Addr is the caller's address.
	Addr net.Addr
	// Local says that the caller is on this machine.
	Local bool
	// Done is closed when the connection ends.
	Done <-chan struct{}
}

type peerKey struct{}

// PeerFrom returns the caller of the method that was given ctx, or nil outside a method.
func PeerFrom(ctx context.Context) *Peer {
	peer, _ := ctx.Value(peerKey{}).(*Peer)
	return peer
}

var errServiceRemoved = fault.Errorf(ErrOutcomeUnknown, "the service was withdrawn")

// A serverConn is the answering end of one connection.
type serverConn struct {
	server  *Server
	link    *link
	ctx     context.Context // ends with the connection
	running sync.WaitGroup

	mu    sync.Mutex
	calls map[uint64]*serverCall
}

func (s *Server) serveConn(socket net.Conn) {
	l := newLink(socket)
	// The link ends before methods are cancelled, so that callers learn that
	// the outcome is unknown rather than that a context was cancelled.
	defer context.AfterFunc(s.ctx, func() { l.end(ErrClosed) })()
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.ctx))
	ctx = context.WithValue(ctx, peerKey{}, &Peer{Addr: socket.RemoteAddr(), Local: network.IsLocal(socket), Done: l.done})
	c := &serverConn{server: s, link: l, ctx: ctx, calls: map[uint64]*serverCall{}}

	open := s.countConnection(+1)
	defer s.countConnection(-1)
	err := l.readHello()
	if err == nil && open > s.config.MaxConnections {
		err = fault.Limit("connections", open, s.config.MaxConnections)
	}
	if err == nil {
		err = c.serve()
	}
	if errors.Is(err, ErrInvalid) || errors.Is(err, ErrLimit) {
		s.config.Logger.Debug("refused a connection", "from", socket.RemoteAddr(), "err", err)
		l.refuse(err)
	}
	l.end(err)
	cancel()
	c.running.Wait()
	l.writer.Wait()
}

func (c *serverConn) serve() error {
	if err := c.link.sendHello(c.ctx); err != nil {
		return err
	}
	inline := &serverCall{conn: c} // reused, since an inline call ends before the next frame
	f := &inline.request
	for {
		if err := readFrame(c.link.reader, MaxFrameSize, f); err != nil {
			return err
		}
		switch f.kind {
		case kindCall:
			if err := c.dispatch(inline); err != nil {
				return err
			}
		case kindPing:
			if f.id != 0 {
				_ = inline.sendEnd(c.ctx) // if the link is down, the next read says why
			}
		case kindCancel:
			if call := c.call(f.id); call != nil {
				call.cancel(nil)
			}
		case kindCredit:
			if call := c.call(f.id); call != nil {
				call.addCredit(f.credit)
			}
		}
	}
}

func (c *serverConn) call(id uint64) *serverCall {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[id]
}

// dispatch answers or starts one call. An error ends the connection.
func (c *serverConn) dispatch(inline *serverCall) error {
	request := &inline.request
	c.mu.Lock()
	open, repeated := len(c.calls), c.calls[request.id] != nil
	c.mu.Unlock()
	if request.id == 0 || repeated {
		return fault.Invalidf("bad frame: call ID %d is not free", request.id)
	}

	service, method, err := c.server.find(request.service, request.method)
	switch {
	case err != nil:
		inline.sendError(err)
	case method.stream && request.credit == 0:
		inline.sendError(fault.Invalidf("%s is a stream: use Stream, not Call", request.method))
	case method.inline && request.credit == 0:
		inline.run(c.ctx, method)
	case open >= c.server.config.MaxCalls:
		inline.sendError(fault.Limit("calls per connection", open+1, c.server.config.MaxCalls))
	default:
		c.spawn(service, method, *request)
	}
	return nil
}

func (c *serverConn) spawn(service *service, method Method, request frame) {
	ctx, cancel := context.WithCancelCause(c.ctx)
	call := &serverCall{conn: c, request: request, cancel: cancel, credit: request.credit}
	c.mu.Lock()
	c.calls[request.id] = call
	c.mu.Unlock()

	c.running.Go(func() {
		defer cancel(nil)
		if method.stream {
			defer context.AfterFunc(service.ctx, func() { cancel(errServiceRemoved) })()
		}
		if request.timeout > 0 {
			var stop context.CancelFunc
			ctx, stop = context.WithTimeout(ctx, request.timeout)
			defer stop()
		}
		call.run(ctx, method)
		c.mu.Lock()
		delete(c.calls, request.id)
		c.mu.Unlock()
	})
}
