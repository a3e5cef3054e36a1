package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/duration"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
)

const (
	// workTimeout bounds a request that did not ask to wait.
	workTimeout = 10 * time.Second
	// MaxWait bounds the wait of a caller that has no session, and so may have gone unnoticed.
	MaxWait = time.Hour
)

// A Request is one use of an operation. The methods that read it keep the
// first error in err, so an operation reads all that it needs and checks once.
type Request struct {
	*Backend
	// Context ends when the caller gives up.
	Context context.Context
	Params  url.Values
	Body    []byte
	// Local says that the caller is on this machine. If not, it is at Addr.
	Local bool
	Addr  netip.Addr
	// Charge is told how many bytes the answer has come to hold, and may refuse them.
	Charge func(bytes int) error
	// Polled says that the caller holds no connection, and so wants the outcome of any call as a [Stream].
	Polled bool
	// Progress sends a session's caller an event ahead of the result.
	Progress func(Event)

	err error
}

// noun is what the caller knows an operation as.
func (b *Backend) noun() string {
	if b.session == nil {
		return "route"
	}
	return "operation"
}

func (r *Request) limit(name string, got, most int) error {
	if r.session == nil {
		name = "HTTP " + name
	}
	return fault.Limit(name, got, most)
}

// host tells the caller's machine from others. It is the zero address for this one.
func (r *Request) host() netip.Addr {
	if r.Local {
		return netip.Addr{}
	}
	return r.Addr
}

func (r *Request) fail(err error) { r.err = cmp.Or(r.err, err) }

// required returns a parameter that must be given.
func (r *Request) required(name string) string {
	value := r.Params.Get(name)
	if value == "" {
		r.fail(fault.Invalidf("this %s needs the parameter %s=", r.noun(), name))
	}
	return value
}

// decode reads the body into v, and refuses members that v lacks.
func (r *Request) decode(v any) {
	if len(r.Body) == 0 {
		r.fail(fault.Invalidf("this %s needs a JSON body", r.noun()))
		return
	}
	decoder := json.NewDecoder(bytes.NewReader(r.Body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(v)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case errors.Is(err, fault.ErrLimit):
		r.fail(err)
	case isMismatch && mismatch.Field != "":
		r.fail(fault.Invalidf("body: %q has a JSON %s where none belongs", mismatch.Field, mismatch.Value))
	case isMismatch:
		r.fail(fault.Invalidf("body: this %s does not take a JSON %s", r.noun(), mismatch.Value))
	case err != nil:
		r.fail(fault.Invalidf("body: %w", err))
	case decoder.InputOffset() < int64(len(r.Body)):
		r.fail(fault.Invalidf("body: text follows the JSON value, at byte %d", decoder.InputOffset()))
	}
}

// argument reads a body that may be any JSON, or absent.
func (r *Request) argument() codec.Raw {
	if len(r.Body) == 0 {
		return ""
	}
	arg, err := codec.FromJSON(r.Body)
	if err != nil {
		r.fail(fmt.Errorf("body: %w", err))
	}
	return codec.Native(arg)
}

// duration reads a positive parameter such as 30s.
func (r *Request) duration(name string, otherwise time.Duration) time.Duration {
	if !r.Params.Has(name) {
		return otherwise
	}
	d, ok := duration.Parse(r.Params.Get(name))
	if !ok || d <= 0 {
		r.fail(fault.Invalidf("%s=%q is not a duration above zero, such as 30s, 5m or 2d", name, r.Params.Get(name)))
	}
	return d
}

// term reads the lease that the caller asks for.
func (r *Request) term(otherwise time.Duration) time.Duration {
	if r.Params.Get("lease") == "forever" {
		return leasing.Forever
	}
	return r.duration("lease", otherwise)
}

// waitTime reads how long the caller will wait. It is zero if the parameter is absent.
func (r *Request) waitTime(name string) time.Duration {
	if r.session != nil && r.Params.Get(name) == "forever" {
		return leasing.Forever
	}
	if d, ok := duration.Parse(r.Params.Get(name)); ok && d == 0 {
		return 0
	}
	d := r.duration(name, 0)
	if d > MaxWait && r.session == nil {
		r.fail(r.limit("wait in seconds", int(d.Seconds()), int(MaxWait.Seconds())))
	}
	return d
}

func (r *Request) count(name string, otherwise, least, most int) int {
	if !r.Params.Has(name) {
		return otherwise
	}
	n, err := strconv.Atoi(r.Params.Get(name))
	if err != nil || n < least {
		r.fail(fault.Invalidf("%s=%q is not a whole number of at least %d", name, r.Params.Get(name), least))
	} else if n > most {
		r.fail(r.limit(name, n, most))
	}
	return n
}

// flag reads a parameter that is true when given bare.
func (r *Request) flag(name string) bool {
	if r.Params.Get(name) == "" {
		return r.Params.Has(name)
	}
	on, err := strconv.ParseBool(r.Params.Get(name))
	if err != nil {
		r.fail(fault.Invalidf("%s=%q is neither true nor false", name, r.Params.Get(name)))
	}
	return on
}

// tryOrWait chooses between the form of an operation that answers at once and the one that blocks.
func tryOrWait[F any](wait time.Duration, try, block F) F {
	if wait > 0 {
		return block
	}
	return try
}

// within returns the request's context, ending after d, or after the time for ordinary work if d is zero.
func (r *Request) within(d time.Duration) (context.Context, context.CancelFunc) {
	switch {
	case d == leasing.Forever:
		return r.Context, func() {}
	case d == 0 && r.session != nil: // The caller chose how long its node looks for a server.
		d = workTimeout + min(r.node.Timeout(), leasing.Forever-workTimeout)
	}
	return context.WithTimeout(r.Context, cmp.Or(d, workTimeout))
}

// answer does a request's work within a time, as for [Request.within], unless the request was at fault.
func answer[T any](r *Request, d time.Duration, work func(context.Context) (T, error)) (result T, err error) {
	if r.err != nil {
		return result, r.err
	}
	ctx, cancel := r.within(d)
	defer cancel()
	return work(ctx)
}

// perform is [answer] for work that has no result.
func (r *Request) perform(work func(context.Context) error) (any, error) {
	return answer(r, 0, func(ctx context.Context) (any, error) { return nil, work(ctx) })
}
