package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

const (
	// maxBody leaves room for the largest tuple to grow as JSON.
	maxBody = 4 << 20
	// ioTimeout bounds the reading of a body, and each write.
	ioTimeout = 30 * time.Second
	// workTimeout bounds a request that did not ask to wait.
	workTimeout = 10 * time.Second
	maxWait     = time.Hour
)

// An exchange is one request and its answer. The methods that read the request
// keep the first error in err, so a handler reads all that it needs and checks once.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	query   url.Values
	body    []byte
	account *bodyAccount
	// local says that the caller is on this machine.
	local bool
	err   error
}

// newExchange reads the request. A parameter or a body that the route lacks is an
// error: a misspelt or misplaced condition, or an unset variable, would otherwise widen a take.
func newExchange(w http.ResponseWriter, r *http.Request, account *bodyAccount, params []string, takesBody bool) (*exchange, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fault.Invalidf("query: %w; with curl, use --url-query", err)
	}
	for name, values := range query {
		switch {
		case len(params) == 0:
			return nil, fault.Invalidf("unknown parameter %q: this route takes none", name)
		case name == "type" && slices.Contains(values, ""):
			return nil, fault.Invalidf("the parameter \"type\" is empty: leave it out to match every type")
		case slices.Contains(params, name+"..."):
		case !slices.Contains(params, name):
			return nil, fault.Invalidf("unknown parameter %q: this route takes %s", name, strings.ReplaceAll(strings.Join(params, ", "), "...", ""))
		case len(values) > 1:
			return nil, fault.Invalidf("the parameter %q is given %d times", name, len(values))
		}
	}
	body, err := readBody(w, r, account)
	if len(body) > 0 && !takesBody && string(body) != "{}" {
		err = fault.Invalidf("this route takes no body: its parameters go in the URL")
	}
	return &exchange{w: w, r: r, query: query, body: body, account: account, local: isLocal(r)}, err
}

func readBody(w http.ResponseWriter, r *http.Request, account *bodyAccount) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	tooLarge := fault.Errorf(errTooLarge, "HTTP body size limit exceeded: at most %d bytes", maxBody)
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	body, err := io.ReadAll(account.count(asText(http.MaxBytesReader(w, r.Body, maxBody))))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	}
	if errors.Is(err, fault.ErrLimit) {
		return nil, err
	}
	if err != nil {
		return nil, fault.Invalidf("reading the body: %w", err)
	}
	if !utf8.Valid(body) {
		return nil, fault.Invalidf("the body is not UTF-8, as JSON must be")
	}
	return bytes.TrimSpace(body), nil
}

func (x *exchange) fail(err error) { x.err = cmp.Or(x.err, err) }

// required returns the values of a parameter that must be given.
func (x *exchange) required(name string) []string {
	if x.query.Get(name) == "" {
		x.fail(fault.Invalidf("this route needs the parameter %s=", name))
	}
	return x.query[name]
}

// decode reads the body into v, and refuses members that v lacks.
func (x *exchange) decode(v any) {
	if len(x.body) == 0 {
		x.fail(fault.Invalidf("this route needs a JSON body"))
		return
	}
	decoder := json.NewDecoder(bytes.NewReader(x.body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(v)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case errors.Is(err, fault.ErrLimit):
		x.fail(err)
	case isMismatch && mismatch.Field != "":
		x.fail(fault.Invalidf("body: %q has a JSON %s where none belongs", mismatch.Field, mismatch.Value))
	case isMismatch:
		x.fail(fault.Invalidf("body: this route does not take a JSON %s", mismatch.Value))
	case err != nil:
		x.fail(fault.Invalidf("body: %w", err))
	case decoder.InputOffset() < int64(len(x.body)):
		x.fail(fault.Invalidf("body: text follows the JSON value, at byte %d", decoder.InputOffset()))
	}
}

// value reads a body that may be any JSON, or absent.
func (x *exchange) value() (v tuple.Value) {
	if len(x.body) > 0 {
		x.decode(&v)
	}
	return v
}

// duration reads a positive parameter such as 30s.
func (x *exchange) duration(name string, otherwise time.Duration) time.Duration {
	if !x.query.Has(name) {
		return otherwise
	}
	d, err := time.ParseDuration(x.query.Get(name))
	if err != nil || d <= 0 {
		x.fail(fault.Invalidf("%s=%q is not a duration above zero, such as 30s or 5m", name, x.query.Get(name)))
	}
	return d
}

// term reads the lease that the caller asks for.
func (x *exchange) term(otherwise time.Duration) time.Duration {
	if x.query.Get("lease") == "forever" {
		return leasing.Forever
	}
	return x.duration("lease", otherwise)
}

// waitTime reads how long the caller will wait. It is zero if the parameter is absent.
func (x *exchange) waitTime(name string) time.Duration {
	if d, err := time.ParseDuration(x.query.Get(name)); err == nil && d == 0 {
		return 0
	}
	d := x.duration(name, 0)
	if d > maxWait {
		x.fail(fault.Limit("HTTP wait in seconds", int(d.Seconds()), int(maxWait.Seconds())))
	}
	return d
}

func (x *exchange) count(name string, otherwise, least, most int) int {
	if !x.query.Has(name) {
		return otherwise
	}
	n, err := strconv.Atoi(x.query.Get(name))
	if err != nil || n < least {
		x.fail(fault.Invalidf("%s=%q is not a whole number of at least %d", name, x.query.Get(name), least))
	} else if n > most {
		x.fail(fault.Limit("HTTP "+name, n, most))
	}
	return n
}

// flag reads a parameter that is true when given bare.
func (x *exchange) flag(name string) bool {
	if x.query.Get(name) == "" {
		return x.query.Has(name)
	}
	on, err := strconv.ParseBool(x.query.Get(name))
	if err != nil {
		x.fail(fault.Invalidf("%s=%q is neither true nor false", name, x.query.Get(name)))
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

// within returns the request's context, ending after d, or after workTimeout if d is zero.
func (x *exchange) within(d time.Duration) (context.Context, context.CancelFunc) {
	d = cmp.Or(d, workTimeout)
	x.allow(d)
	return context.WithTimeout(x.r.Context(), d)
}

// allow puts off the connection's write deadline, for an answer that may be d away.
func (x *exchange) allow(d time.Duration) {
	// It fails only on a closed connection, which the next write reports.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(d + ioTimeout))
}

// answer does a request's work within a time, as for [exchange.within], and replies
// with the result. It does neither if the request was at fault.
func answer[T any](x *exchange, d time.Duration, work func(context.Context) (T, error)) error {
	if x.err != nil {
		return x.err
	}
	ctx, cancel := x.within(d)
	defer cancel()
	result, err := work(ctx)
	if err != nil {
		return err
	}
	return x.reply(result)
}

// perform is [answer] for work that has no result.
func (x *exchange) perform(work func(context.Context) error) error {
	if x.err != nil {
		return x.err
	}
	ctx, cancel := x.within(0)
	defer cancel()
	err := work(ctx)
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// reply answers with v as JSON, unless the request was at fault.
func (x *exchange) reply(v any) error {
	body, err := shape.Line(v)
	if err = cmp.Or(x.err, err); err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = x.w.Write(body) // The caller has gone if this fails.
	return nil
}

func writeProblem(w http.ResponseWriter, err error) {
	p := shape.ProblemOf(err)
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="djinn"`)
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	body, _ := shape.Line(p) // A problem is plain JSON.
	_, _ = w.Write(body)     // The caller has gone if this fails.
}
