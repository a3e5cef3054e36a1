package shape

import (
	"net/http"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
)

// The failures that only a gateway has.
var (
	ErrChanged = fault.New("changed", "the register has changed")
	errService = fault.New("service-failed", "the service's method failed")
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
	{http.StatusNotImplemented, []string{"store.upgrade"}},
	{http.StatusUnprocessableEntity, []string{"limit"}},
	{http.StatusBadRequest, []string{"invalid"}},
	{http.StatusServiceUnavailable, []string{"unreachable", "closed", "canceled"}},
	{http.StatusGatewayTimeout, []string{"deadline"}},
	{http.StatusBadGateway, []string{"service-failed"}},
}

// A Problem is an error as RFC 9457 writes it.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   string `json:"code"`
}

// ProblemOf gives err the code and the status by which callers tell failures apart.
func ProblemOf(err error) Problem {
	status, code := classify(fault.Codes(err))
	return Problem{Title: http.StatusText(status), Status: status, Detail: err.Error(), Code: code}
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

// ServiceFailure marks an error that a called method made up itself, so that it is not taken for ours.
func ServiceFailure(err error) error {
	if status, _ := classify(fault.Codes(err)); err == nil || status != http.StatusInternalServerError {
		return err
	}
	return fault.Errorf(errService, "%w", err)
}
