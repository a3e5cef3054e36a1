package remote

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
)

// A Target decides where a call goes.
type Target interface {
	// Try runs attempt with a route to the service, and returns its error. It may
	// run it again, by another route, only after an error that matches [ErrUnreachable].
	Try(ctx context.Context, attempt func(Route) error) error
}

// A Route is one service on one connection: the simplest [Target].
type Route struct {
	Conn    *Conn
	Service string
}

// Try runs attempt once.
func (r Route) Try(_ context.Context, attempt func(Route) error) error { return attempt(r) }

// A CallOption changes how one call is made.
type CallOption int

const (
	// Idempotent says that running the call twice does no harm. The target may
	// then repeat it after losing contact, or repeat a stream that has yielded nothing.
	Idempotent CallOption = iota + 1
	// Strict makes the service refuse an argument with fields that it does not
	// know, which catches slips in arguments that people type.
	Strict
)

// Call calls a method and returns its result as an R. Use a nil arg for a method
// that takes none, and struct{} as R to ignore the result. The context's
// deadline and cancellation reach the method.
func Call[R any](ctx context.Context, target Target, method string, arg any, options ...CallOption) (R, error) {
	encoded, err := request{method, arg, modeOf(options)}.call(ctx, target)
	if err != nil {
		var zero R
		return zero, err
	}
	return decodeReply[R](encoded, method)
}

// A request is a call, before it has a route.
type request struct {
	method string
	arg    any
	mode
}

type mode struct{ idempotent, strict bool }

func modeOf(options []CallOption) mode {
	return mode{slices.Contains(options, Idempotent), slices.Contains(options, Strict)}
}

func (r request) call(ctx context.Context, target Target) (reply, error) {
	if route, ok := target.(Route); ok {
		return r.callAt(ctx, route)
	}
	a := attempts.Get().(*attempt)
	a.ctx, a.request = ctx, r
	err := target.Try(ctx, a.run)
	encoded := a.result
	*a = attempt{run: a.run}
	attempts.Put(a)
	return encoded, err
}

// An attempt is the closure that a call gives its target, kept from one call to the next.
type attempt struct {
	run     func(Route) error
	ctx     context.Context
	request request
	result  reply
}

var attempts = sync.Pool{New: func() any {
	a := new(attempt)
	a.run = func(route Route) (err error) {
		a.result, err = a.request.callAt(a.ctx, route)
		return err
	}
	return a
}}

func (r request) callAt(ctx context.Context, route Route) (reply, error) {
	f := r.frame(ctx, route)
	encoded, err := route.Conn.roundTrip(ctx, &f, appendValue(r.arg))
	return encoded, r.repeatable(err)
}

// Stream calls a streaming method when the loop starts, and yields its elements
// in order. An error is the last thing yielded. Leaving the loop cancels the
// method. A slow loop slows that method's sends, and nothing else. Streaming a
// plain method yields its one result.
func Stream[R any](ctx context.Context, target Target, method string, arg any, options ...CallOption) iter.Seq2[R, error] {
	r := request{method, arg, modeOf(options)}
	return func(yield func(R, error) bool) {
		var final error // set once a repeat is out of the question
		err := target.Try(ctx, func(route Route) error {
			begun := false
			f := r.frame(ctx, route)
			err := route.Conn.stream(ctx, &f, appendValue(arg), func(element reply) bool {
				begun = true
				var value R
				value, final = decodeElement[R](element, method)
				return final == nil && yield(value, nil)
			})
			if !begun {
				return r.repeatable(err)
			}
			if final == nil {
				final = err
			}
			return nil
		})
		if err == nil {
			err = final
		}
		if err != nil {
			var zero R
			yield(zero, err)
		}
	}
}

// ListMethods asks a service what it offers, sorted by name.
func ListMethods(ctx context.Context, target Target) ([]MethodInfo, error) {
	return Call[[]MethodInfo](ctx, target, listMethod, nil, Idempotent)
}

func (r request) frame(ctx context.Context, route Route) frame {
	f := frame{kind: kindCall, service: route.Service, method: r.method}
	if deadline, ok := ctx.Deadline(); ok {
		f.timeout = max(time.Until(deadline), 1)
	}
	if r.strict {
		f.flags |= flagStrict
	}
	return f
}

func appendValue(v any) func([]byte) ([]byte, error) {
	return func(b []byte) ([]byte, error) { return codec.Append(b, v) }
}

func decodeResult[R any](encoded codec.Raw, method string) (R, error) {
	if _, ignored := any((*R)(nil)).(*struct{}); ignored {
		encoded = ""
	}
	result, err := decodeValue[R](encoded, false)
	if err != nil {
		return result, fmt.Errorf("result of %s: %w", method, err)
	}
	return result, nil
}

// decodeValue decodes an argument or a result. A tuple.Value in it takes a NaN,
// an infinity or an extension only as its stand-in, which few values need.
func decodeValue[T any](encoded codec.Raw, strict bool) (T, error) {
	decode := codec.Decode[T]
	if strict {
		decode = codec.DecodeStrict[T]
	}
	value, err := decode(encoded)
	if err == nil {
		return value, nil
	}
	if portable := codec.Portable(encoded); portable != encoded {
		if value, err := decode(portable); err == nil {
			return value, nil
		}
	}
	return value, err
}

// repeatable lets the target repeat an idempotent call whose outcome is unknown.
func (r request) repeatable(err error) error {
	if err != nil && r.idempotent && errors.Is(err, ErrOutcomeUnknown) {
		return fault.Errorf(ErrUnreachable, "%w", err)
	}
	return err
}

// stream passes each element to consume, until it returns false or the stream ends.
func (c *Conn) stream(ctx context.Context, f *frame, appendBody func([]byte) ([]byte, error), consume func(reply) bool) error {
	f.credit = streamWindow
	in := newInbox(streamWindow)
	if err := c.start(ctx, f, appendBody, in); err != nil {
		return err
	}
	defer c.abandon(f.id)

	var elements []element
	var finished bool
	meter := creditMeter{pool: &c.credit}
	defer meter.close()
	for !finished {
		if err := wake.On(ctx, in.ready); err != nil {
			return err
		}
		elements, finished = in.drain(elements)
		for _, e := range elements {
			if err := ctx.Err(); err != nil {
				return err
			}
			if !consume(e.reply) {
				return nil
			}
			if credit := meter.consume(e.size); credit > 0 && !finished {
				in.addCredit(credit)
				c.link.sendControl(&frame{kind: kindCredit, id: f.id, credit: credit})
			}
		}
		clear(elements) // or a quiet stream would hold their frames
	}
	// A server may answer a plain method with a result, whatever the credit.
	if r := codec.NewReader(string(in.result.encoded)); r.Len() > 0 && !r.Nil() {
		consume(in.result)
	}
	return alignDeadline(ctx, in.err)
}

// alignDeadline is for a method that ran out of the caller's time, and said so
// just before the caller's own timer fired. It lets ctx catch up.
func alignDeadline(ctx context.Context, err error) error {
	if err != nil {
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
			<-ctx.Done()
		}
	}
	return err
}
