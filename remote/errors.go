package remote

import (
	"errors"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
)

// Errors that calls return, to be tested with [errors.Is].
var (
	// ErrUnreachable means that the call did not run, so it is safe to repeat.
	ErrUnreachable = fault.New(codeUnreachable, "service unreachable")
	// ErrOutcomeUnknown means that contact was lost and the call may have run.
	ErrOutcomeUnknown = fault.New("outcome-unknown", "outcome unknown")
	// ErrNoMethod means that the service has no method of that name.
	ErrNoMethod = fault.New("no-method", "no such method")
	// ErrClosed means that this side's connection, pool, server or node was closed.
	ErrClosed = fault.New(codeClosed, "closed")

	// ErrInvalid marks input that can never be accepted.
	ErrInvalid = fault.ErrInvalid
	// ErrLimit marks input or load past a limit, which the error's text names.
	ErrLimit = fault.ErrLimit
	// ErrDenied marks a request that this caller may not make.
	ErrDenied = fault.ErrDenied
)

const (
	codeUnreachable = "unreachable"
	codeClosed      = "closed"

	maxErrorText  = 4096
	maxErrorCodes = 64
)

// NewError returns a sentinel that keeps its identity across the wire. When a
// method returns it, wrapped or not, the caller's error matches every sentinel
// made with the same code. Prefix codes with your service's name: "printer.jam".
func NewError(code, message string) error { return fault.New(code, message) }

// methodError hides the codes that describe a method's own outgoing calls. Its
// caller would take them to be about this call, and repeat one that has run.
func methodError(err error) error {
	if !errors.Is(err, ErrUnreachable) && !errors.Is(err, ErrClosed) {
		return err
	}
	codes := slices.DeleteFunc(fault.Codes(err), func(code string) bool {
		return code == codeUnreachable || code == codeClosed
	})
	return fault.Restore(codes, err.Error())
}
