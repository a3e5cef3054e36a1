package remote

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/wake"
)

// burstGap is the pause after which a stream's next element is not worth holding for company.
const burstGap = 50 * time.Microsecond

// A serverCall is one call being answered.
type serverCall struct {
	conn    *serverConn
	service *service // nil unless the method is a stream, which ends with it
	method  func(context.Context, *serverCall) error
	request frame
	ctx     callContext // unused by an inline call
	stream  *outStream  // nil unless the caller asked for a stream
	turn    turn
	reader  *readerLoan // nil unless an ordered call began on the reader
	inline  bool
	// answered is set before the result or error is sent, since the caller may then use the ID again.
	answered atomic.Bool
}

// An outStream is the sending end of a stream.
type outStream struct {
	sending  sync.Mutex // makes checking and spending credit one step
	lastSent time.Time

	mu       sync.Mutex
	credit   int
	credited wake.Broadcast
}

// runToEnd runs a call that is not inline.
func (call *serverCall) runToEnd() {
	defer call.conn.finish(call)
	if call.service != nil {
		defer context.AfterFunc(call.service.ctx, func() { call.ctx.cancel(errServiceRemoved) })()
	}
	call.run(&call.ctx)
}

func (call *serverCall) run(ctx context.Context) {
	call.turn.await()
	defer call.turn.pass()
	defer func() {
		if p := recover(); p != nil {
			call.conn.server.config.Logger.Error("method panicked",
				"method", call.request.method, "panic", p, "stack", string(debug.Stack()))
			call.sendError(fmt.Errorf("%s panicked: %v", call.request.method, p))
		}
	}()
	err := call.method(ctx, call)
	if err == nil {
		return
	}
	if errors.Is(context.Cause(ctx), errServiceRemoved) {
		err = errServiceRemoved
	}
	call.sendError(methodError(err))
}

// sendResult answers a plain method, as a stream of one if the caller asked for a stream.
func (call *serverCall) sendResult(ctx context.Context, appendBody func([]byte) ([]byte, error)) error {
	if call.request.credit == 0 {
		id := call.request.id
		call.answered.Store(true)
		f := frame{kind: kindResult, id: id, alone: call.conn.latest.Load() == id, byReader: call.inline || call.reader.keep()}
		return call.conn.link.send(ctx, &f, appendBody)
	}
	if err := call.sendElement(ctx, appendBody); err != nil {
		return err
	}
	return call.sendEnd(ctx)
}

func (call *serverCall) sendEnd(ctx context.Context) error {
	call.answered.Store(true)
	return call.conn.link.send(ctx, &frame{kind: kindResult, id: call.request.id}, func(b []byte) ([]byte, error) {
		return codec.AppendNil(b), nil
	})
}

func (call *serverCall) sendError(err error) {
	call.answered.Store(true)
	// This fails only when the link is down, and then nobody is left to tell.
	_ = call.conn.link.send(call.conn.ctx, &frame{kind: kindError, id: call.request.id, err: err}, nil)
}

// sendElement sends once there is credit. One element may overdraw it, so any size can pass.
func (call *serverCall) sendElement(ctx context.Context, appendBody func([]byte) ([]byte, error)) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		credited, err := call.spendCredit(ctx, appendBody)
		if credited == nil {
			return err
		}
		_ = wake.On(ctx, credited) // the loop checks
	}
}

// spendCredit either sends the element, or returns a channel to wait on.
func (call *serverCall) spendCredit(ctx context.Context, appendBody func([]byte) ([]byte, error)) (<-chan struct{}, error) {
	s := call.stream
	s.sending.Lock()
	defer s.sending.Unlock()
	if credited := s.awaitedCredit(); credited != nil {
		return credited, nil
	}
	f := frame{kind: kindElement, id: call.request.id, alone: time.Since(s.lastSent) > burstGap}
	if err := call.conn.link.send(ctx, &f, appendBody); err != nil {
		return nil, err
	}
	s.lastSent = time.Now()
	s.addCredit(-f.size)
	return nil, nil
}

func (s *outStream) awaitedCredit() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.credit > 0 {
		return nil
	}
	return s.credited.Next()
}

func (s *outStream) addCredit(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credit = min(s.credit+bytes, maxCredit)
	if s.credit > 0 {
		s.credited.Notify()
	}
}
