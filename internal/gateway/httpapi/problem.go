package httpapi

import (
	"net/http"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
)

// The failures that only HTTP has.
var (
	errToken    = fault.New("token", "a token is needed")
	errNoRoute  = fault.New("no-route", "no such route")
	errMethod   = fault.New("method", "method not allowed")
	errTooLarge = fault.New("too-large", "request too large")
	errChanged  = fault.New("changed", "the register has changed")
	errService  = fault.New("service-failed", "the service's method failed")
)

// statusByCode gives the status for an error's code. The first that the error carries decides.
var statusByCode = []struct {
	status int
	codes  []string
}{
	{http.StatusUnauthorized, []string{"token"}},
	{http.StatusForbidden, []string{"denied"}},
	{http.StatusMethodNotAllowed, []string{"method"}},
	{http.StatusRequestEntityTooLarge, []string{"too-large"}},
	{http.StatusBadGateway, []string{"outcome-unknown", "bus-in-doubt"}},
	{http.StatusServiceUnavailable, []string{"no-registrar", "no-store", "two-stores"}},
	{http.StatusNotFound, []string{"no-route", "no-match", "no-method", "bus-no-listeners", "mailbox.none", "mailbox.no-subscription"}},
	{http.StatusGone, []string{"unknown-lease", "lease-expired", "lease-cancelled"}},
	{http.StatusConflict, []string{"ambiguous", "superseded", "changed", "store.locked", "txn.cannot-commit", "txn.not-active"}},
	{http.StatusUnprocessableEntity, []string{"limit"}},
	{http.StatusBadRequest, []string{"invalid"}},
	{http.StatusServiceUnavailable, []string{"unreachable", "closed", "canceled"}},
	{http.StatusGatewayTimeout, []string{"deadline"}},
	{http.StatusBadGateway, []string{"service-failed"}},
}

// A problem is an error as RFC 9457 writes it.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   string `json:"code"`
}

func problemOf(err error) problem {
	status, code := classify(fault.Codes(err))
	return problem{Title: http.StatusText(status), Status: status, Detail: err.Error(), Code: code}
}

func classify(codes []string) (status int, code string) {
	for _, row := range statusByCode {
		for _, code := range row.codes {
			if slices.Contains(codes, code) {
				return row.status, code
			}
		}
	}
	if len(codes) > 0 {
		return http.StatusInternalServerError, codes[0]
	}
	return http.StatusInternalServerError, "internal"
}

// serviceFailure marks an error that a called method made up itself, so that it is not taken for ours.
func serviceFailure(err error) error {
	if status, _ := classify(fault.Codes(err)); err == nil || status != http.StatusInternalServerError {
		return err
	}
	return fault.Errorf(errService, "%w", err)
}

func writeProblem(w http.ResponseWriter, err error) {
	p := problemOf(err)
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="djinn"`)
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	body, _ := shape.Line(p) // A problem is plain JSON.
	_, _ = w.Write(body)     // The caller has gone if this fails.
}
