package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// listMethod is answered by every service.
const listMethod = "/methods"

// Methods is a service: its methods by name. Names with a slash are for
// machinery, such as lease renewal, and are left out of listings.
type Methods map[string]Method

// A Method is a function that peers can call. Make one with [Func] or [StreamFunc].
type Method struct {
	run         func(ctx context.Context, call *serverCall) error
	arg, result reflect.Type
	stream      bool
	inline      bool
	ordered     bool
	doc         string
	shapes      *[2]string // of the argument and the result, in place of those of their types
}

// MethodInfo describes a method to people and tools.
type MethodInfo struct {
	Name string `json:"name"`
	// Arg and Result give shapes such as "{level: int}", and are empty for none.
	Arg    string `json:"arg"`
	Result string `json:"result"`
	Stream bool   `json:"stream"`
	Doc    string `json:"doc,omitempty"`
}

// Func makes a method of f. Use struct{} as A or R for no argument or result.
// Calls run concurrently. The context ends when the caller gives up or is lost.
// A panic fails that call alone. See [Methods.Err] for types that cannot travel.
func Func[A, R any](f func(ctx context.Context, arg A) (R, error)) Method {
	result := codec.For[R]()
	return Method{
		arg: reflect.TypeFor[A](), result: reflect.TypeFor[R](),
		run: func(ctx context.Context, call *serverCall) error {
			arg, err := decodeArg[A](call)
			if err != nil {
				return err
			}
			value, err := f(ctx, arg)
			if err != nil {
				return err
			}
			return call.sendResult(ctx, func(b []byte) ([]byte, error) { return appendResult(b, call, result, value) })
		},
	}
}

// StreamFunc makes a method that answers with any number of elements. The send
// function waits while the caller is behind, and fails once the caller is gone.
// The stream ends when f returns.
func StreamFunc[A, R any](f func(ctx context.Context, arg A, send func(R) error) error) Method {
	result := codec.For[R]()
	return Method{
		arg: reflect.TypeFor[A](), result: reflect.TypeFor[R](), stream: true,
		run: func(ctx context.Context, call *serverCall) error {
			arg, err := decodeArg[A](call)
			if err != nil {
				return err
			}
			err = f(ctx, arg, func(value R) error {
				return call.sendElement(ctx, func(b []byte) ([]byte, error) { return appendResult(b, call, result, value) })
			})
			if err != nil {
				return err
			}
			return call.sendEnd(ctx)
		},
	}
}

// Doc returns m with a line of description for listings.
func (m Method) Doc(text string) Method {
	m.doc = text
	return m
}

// Shapes returns m with the text that listings give for its argument and result. It
// is for a method whose Go types say too little, as when it stands for one in another language.
func (m Method) Shapes(arg, result string) Method {
	m.shapes = &[2]string{arg, result}
	return m
}

// Inline returns m set to run on the connection's reading goroutine. That is
// faster, and calls from one connection run in the order sent, but the method
// must never block and sees no deadline. It has no effect on a stream.
func (m Method) Inline() Method {
	m.inline = !m.stream
	return m
}

// Guard returns the methods with check run before each call. An error from
// check is the call's answer. [PeerFrom] tells it who is calling.
func (methods Methods) Guard(check func(ctx context.Context, method string) error) Methods {
	guarded := make(Methods, len(methods))
	for name, m := range methods {
		if run := m.run; run != nil {
			m.run = func(ctx context.Context, call *serverCall) error {
				if err := check(ctx, name); err != nil {
					return err
				}
				return run(ctx, call)
			}
		}
		guarded[name] = m
	}
	return guarded
}

func decodeArg[A any](call *serverCall) (A, error) {
	arg, err := decodeValue[A](call.request.body, call.request.flags&flagStrict != 0)
	if err != nil {
		return arg, fmt.Errorf("argument of %s: %w", call.request.method, err)
	}
	return arg, nil
}

// appendResult drops the code "invalid" from its error, which would tell the
// caller that its call was refused for a fault of its own.
func appendResult[R any](b []byte, call *serverCall, result codec.Codec[R], value R) ([]byte, error) {
	b, err := result.Append(b, value)
	if errors.Is(err, ErrInvalid) {
		err = fault.Restore(nil, fmt.Sprintf("%s ran, but its result cannot be sent: %v", call.request.method, err))
	}
	return b, err
}

// Err names each method whose argument or result is of a type that cannot travel,
// and the field at fault. [Server.Handle] logs it, and registering a service fails if no method is left.
func (methods Methods) Err() error {
	refusal, _ := methods.inspect()
	return refusal
}

// inspect returns what Err does, and the fields that travel only while they are empty.
func (methods Methods) inspect() (refusal, doubt error) {
	for _, name := range slices.Sorted(maps.Keys(methods)) {
		m := methods[name]
		if m.run == nil {
			continue
		}
		note := func(all *error, what string, err error) {
			if err != nil {
				*all = errors.Join(*all, fmt.Errorf("%s of %s: %w", what, name, err))
			}
		}
		arg, result := codec.Inspect(m.arg), codec.Inspect(m.result)
		note(&refusal, "argument", arg.Receive)
		note(&refusal, "result", result.Send)
		note(&doubt, "argument", cmp.Or(arg.Send, arg.Doubt))
		note(&doubt, "result", result.Doubt)
	}
	return refusal, doubt
}

// listed returns the names that people may call, sorted.
func (methods Methods) listed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(methods)), func(name string) bool {
		return strings.Contains(name, "/")
	})
}

func (methods Methods) describe(context.Context, struct{}) ([]MethodInfo, error) {
	var infos []MethodInfo
	for _, name := range methods.listed() {
		m := methods[name]
		shapes := cmp.Or(m.shapes, &[2]string{codec.Describe(m.arg), codec.Describe(m.result)})
		infos = append(infos, MethodInfo{Name: name, Arg: shapes[0], Result: shapes[1], Stream: m.stream, Doc: m.doc})
	}
	return infos, nil
}
