package remote

import (
	"context"
	"reflect"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/wake"
)

// A Pending is a call that [Start] has sent. It is for Djinn's own packages.
type Pending[R any] struct {
	request request
	conn    *Conn
	id      uint64
	in      inbox
}

// Start is [Call] that returns once the call is queued, so calls leave in the order
// that they are started. It notifies sender when the call ends. Ctx bounds the queueing,
// and its deadline reaches the method. It is for Djinn's own packages, which alone can name a sender.
func Start[R any](ctx context.Context, route Route, method string, arg any, sender flow.Sender, options ...CallOption) *Pending[R] {
	p := &Pending[R]{request: request{method, nil, modeOf(options)}, conn: route.Conn, in: inbox{ready: sender.Work}}
	f := p.request.frame(ctx, route)
	if err := route.Conn.start(ctx, &f, appendValue(arg), &p.in); err != nil {
		p.in.finish(reply{}, err)
	}
	p.id = f.id
	return p
}

// Poll reports whether the call has ended, and if so returns what [Call] would.
func (p *Pending[R]) Poll() (result R, ended bool, err error) {
	if _, ended = p.in.drain(nil); !ended {
		return result, false, nil
	}
	if p.in.err != nil {
		return result, true, p.request.repeatable(p.in.err)
	}
	result, err = decodeResult[R](p.in.result.encoded, p.request.method)
	return result, true, err
}

// Abandon cancels the method, unless the call has ended.
func (p *Pending[R]) Abandon() { p.conn.abandon(p.id) }

// OrderedFunc is [Func] for a method whose calls from one connection start in the order
// sent. Each starts once the one before has returned or called next, which f may do
// once it has done the part that must be in order. Until f calls next or asks whether its context has
// ended, it may hold up the connection's reader, for up to a second, so it should do one of those before it waits.
// It is for Djinn's own packages, which alone can name next's type.
func OrderedFunc[A, R any](f func(ctx context.Context, arg A, next flow.Next) (R, error)) Method {
	result := codec.For[R]()
	return Method{
		arg: reflect.TypeFor[A](), result: reflect.TypeFor[R](), ordered: true,
		run: func(ctx context.Context, call *serverCall) error {
			arg, err := decodeArg[A](call)
			if err != nil {
				return err
			}
			value, err := f(ctx, arg, call.startNext)
			if err != nil {
				return err
			}
			call.turn.pass()
			return call.sendResult(ctx, func(b []byte) ([]byte, error) { return appendResult(b, call, result, value) })
		},
	}
}

// A turn is a call's place among one connection's calls of an ordered method.
// The zero turn is that of any other call.
type turn struct{ before, passed chan struct{} }

// lastTurns holds the latest turn at each method. Only a connection's reader uses it.
type lastTurns map[[2]string]chan struct{}

func (last lastTurns) take(request *frame) turn {
	key := [2]string{request.service, request.method}
	t := turn{before: last[key], passed: make(chan struct{})}
	last[key] = t.passed
	return t
}

func (call *serverCall) startNext() {
	call.turn.pass()
	call.reader.giveUp()
}

func (t *turn) hasCome() bool { return t.before == nil || wake.IsClosed(t.before) }

// await outlasts a caller that gives up, or the call after it could overtake the one before.
func (t *turn) await() {
	if t.before != nil {
		<-t.before
	}
}

func (t *turn) pass() {
	if t.passed != nil {
		close(t.passed)
		t.passed = nil
	}
}
