package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/gateway/shape"
)

const (
	// maxBody leaves room for the largest tuple to grow as JSON.
	maxBody = 4 << 20
	// ioTimeout bounds the reading of a body, and each write.
	ioTimeout = 30 * time.Second
)

// An exchange is one request and its answer.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	// These are nil for a public route.
	request *api.Request
	account *bodyAccount
}

// readRequest checks the request against its operation.
func (g *Gateway) readRequest(w http.ResponseWriter, r *http.Request, account *bodyAccount, signature api.Signature) (*api.Request, error) {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fault.Invalidf("query: %w; with curl, use --url-query", err)
	}
	if err := signature.Check(params); err != nil {
		return nil, err
	}
	for wildcard, name := range signature.Path {
		params.Set(name, r.PathValue(wildcard))
	}
	body, err := readBody(w, r, account)
	if len(body) > 0 && !signature.Body && string(body) != "{}" {
		err = fault.Invalidf("this route takes no body: its parameters go in the URL")
	}
	return &api.Request{
		Backend: g.backend, Context: r.Context(), Params: params, Body: body,
		Local: isLocal(r), Addr: addrOf(r.RemoteAddr), Charge: account.growTo, Polled: pollsCall(r),
	}, err
}

// run answers with the result of an operation.
func (g *Gateway) run(x *exchange, operation func(*api.Request) (any, error)) error {
	x.allow(2 * api.MaxWait) // The operation keeps its own time.
	result, err := operation(x.request)
	if x.allow(0); err != nil {
		return err
	}
	switch result := result.(type) {
	case nil:
		x.w.WriteHeader(http.StatusNoContent)
		return nil
	case api.Stream:
		if result.Resumable {
			return g.serveEvents(x, result.Open)
		}
		return g.serveResults(x, result.Open)
	case api.Listing:
		x.w.Header().Set("Djinn-Total", strconv.Itoa(result.Total))
		if result.Hint != "" {
			x.w.Header().Set("Djinn-Hint", asASCII(result.Hint))
		}
	}
	return x.reply(result)
}

// asASCII spells out what a header cannot hold, as Go would in a string.
func asASCII(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[1 : len(quoted)-1])
}

func readBody(w http.ResponseWriter, r *http.Request, account *bodyAccount) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	tooLarge := fault.Errorf(errTooLarge, "HTTP body size limit exceeded: at most %d bytes", maxBody)
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	bounded := http.MaxBytesReader(w, r.Body, maxBody)
	body, err := io.ReadAll(account.count(asText(bounded)))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	}
	if errors.Is(err, fault.ErrLimit) {
		account.release()
		_, _ = io.Copy(io.Discard, bounded) // A client that is still sending would get a reset, and not the reason.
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

// allow puts off the connection's write deadline, for an answer that may be d away.
func (x *exchange) allow(d time.Duration) {
	// It fails only on a closed connection, which the next write reports.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(d + ioTimeout))
}

// reply answers with v as JSON.
func (x *exchange) reply(v any) error {
	body, err := shape.Line(v)
	if err != nil {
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
