package remote

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/flow"
)

var errServiceRemoved = fault.Errorf(ErrOutcomeUnknown, "the service was withdrawn")

// A serverConn is the answering end of one connection.
type serverConn struct {
	server *Server
	link   *link
	ctx    context.Context // ends with the connection
	cancel context.CancelFunc
	runner runner
	latest atomic.Uint64 // the last call read, or 0 if more frames are waiting behind it
	turns  lastTurns

	mu    sync.Mutex
	calls map[uint64]*serverCall
}

func (s *Server) serveCalls(socket net.Conn) {
	l := newLink(socket, &account{budget: &s.memory})
	// The link ends before methods are cancelled, so that callers learn that
	// the outcome is unknown rather than that a context was cancelled.
	defer context.AfterFunc(s.ctx, func() { l.end(ErrClosed) })()
	ctx, cancel := context.WithCancel(flow.LimitSnapshots(context.WithoutCancel(s.ctx)))
	c := &serverConn{server: s, link: l, ctx: withPeer(ctx, socket, l.done), cancel: cancel, calls: map[uint64]*serverCall{}}
	c.runner.queued, c.turns = make(chan *serverCall, maxQueued), lastTurns{}
	if !PeerFrom(c.ctx).Local {
		defer s.listCaller(l)()
	}

	c.read()
	c.runner.running.Wait()
	l.writer.Wait()
}

// read is the connection's reader, until that ends or another goroutine takes over.
func (c *serverConn) read() {
	err := c.serve()
	if errors.Is(err, errReaderReplaced) {
		return
	}
	if isRefusal(err) {
		c.server.config.Logger.Debug("refused a connection", "from", c.link.conn.RemoteAddr(), "err", err)
		c.link.refuse(err)
	}
	c.link.end(err)
	c.cancel()
}

func (c *serverConn) serve() error {
	inline := &serverCall{conn: c, inline: true} // reused, since an inline call ends before the next frame
	f := &inline.request
	for {
		if err := c.link.next(f); err != nil {
			return err
		}
		switch f.kind {
		case kindCall:
			c.link.yieldToBacklog()
			if c.link.reader.Buffered() == 0 {
				c.latest.Store(f.id)
			} else {
				c.latest.Store(0)
			}
			if err := c.dispatch(inline); err != nil {
				return err
			}
		case kindPing:
			if f.id != 0 {
				_ = inline.sendEnd(c.ctx) // if the link is down, the next read says why
			}
		case kindCancel:
			if call := c.call(f.id); call != nil {
				call.ctx.cancel(nil)
			}
		case kindCredit:
			if call := c.call(f.id); call != nil && call.stream != nil {
				call.stream.addCredit(f.credit)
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
	open, earlier := len(c.calls), c.calls[request.id]
	c.mu.Unlock()
	if request.id == 0 || earlier != nil && !earlier.answered.Load() {
		return fault.Invalidf("bad frame: call ID %d is not free", request.id)
	}

	service, method, err := c.server.find(request.service, request.method)
	switch {
	case err != nil:
		inline.sendError(err)
	case method.stream && request.credit == 0:
		inline.sendError(fault.Invalidf("%s is a stream: use Stream, not Call", request.method))
	case method.inline && request.credit == 0:
		inline.method = method.run
		inline.run(c.ctx)
	case open >= c.server.config.MaxCalls:
		inline.sendError(fault.Limit("calls per connection", open+1, c.server.config.MaxCalls))
	default:
		if err := c.link.account.reserve(request.size + callOverhead); err != nil {
			inline.sendError(err)
		} else {
			return c.start(service, &method, request)
		}
	}
	return nil
}

func (c *serverConn) start(service *service, method *Method, request *frame) error {
	call := &serverCall{conn: c, method: method.run, request: *request}
	if method.stream {
		call.service = service
	}
	if call.ctx.parent = c.ctx; request.timeout > 0 {
		call.ctx.deadline = time.Now().Add(request.timeout)
	}
	if request.credit > 0 {
		call.stream = &outStream{credit: request.credit}
	}
	if method.ordered {
		call.turn = c.turns.take(request)
	}
	c.mu.Lock()
	c.calls[request.id] = call
	c.mu.Unlock()
	if method.ordered && request.size <= eagerSize && call.turn.hasCome() {
		return call.runOnReader()
	}
	c.runner.start(call)
	return nil
}

// finish frees what start took.
func (c *serverConn) finish(call *serverCall) {
	call.ctx.end()
	c.link.account.release(call.request.size + callOverhead)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls[call.request.id] == call {
		delete(c.calls, call.request.id)
	}
}
