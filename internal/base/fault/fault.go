// Package fault defines errors that keep their identity across the wire.
package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// The kinds of failure that every layer shares.
var (
	ErrInvalid = New("invalid", "invalid input")
	ErrLimit   = New("limit", "limit exceeded")
	ErrDenied  = New("denied", "denied")
)

const (
	codeCanceled = "canceled"
	codeDeadline = "deadline"
)

// coded is an error that errors.Is matches by code rather than by address.
type coded struct {
	codes   []string
	message string
}

// New returns a sentinel error. It matches any error that carries its code.
func New(code, message string) error {
	return &coded{codes: []string{code}, message: message}
}

// Restore rebuilds an error from its Codes and its text.
func Restore(codes []string, message string) error {
	return &coded{codes: codes, message: message}
}

func (e *coded) Error() string { return e.message }

func (e *coded) Is(target error) bool {
	code := ownCode(target)
	return code != "" && slices.Contains(e.codes, code)
}

//nolint:errorlint // It asks about err itself, not about what err wraps.
func ownCode(err error) string {
	if c, ok := err.(*coded); ok && len(c.codes) > 0 {
		return c.codes[0]
	}
	switch err {
	case context.Canceled:
		return codeCanceled
	case context.DeadlineExceeded:
		return codeDeadline
	}
	return ""
}

// Codes lists the codes of err and of everything that it wraps.
//
//nolint:errorlint // It walks the tree itself, to collect every code.
func Codes(err error) []string {
	switch e := err.(type) {
	case *coded:
		return slices.Clone(e.codes)
	case interface{ Unwrap() []error }:
		var codes []string
		for _, inner := range e.Unwrap() {
			codes = append(codes, Codes(inner)...)
		}
		return codes
	case interface{ Unwrap() error }:
		return Codes(e.Unwrap())
	}
	if code := ownCode(err); code != "" {
		return []string{code}
	}
	return nil
}

// IsAny reports whether err matches one of kinds.
func IsAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// marked is an error with its own text that also matches kind.
type marked struct{ kind, cause error }

func (e *marked) Error() string   { return e.cause.Error() }
func (e *marked) Unwrap() []error { return []error{e.kind, e.cause} }

// Errorf is fmt.Errorf for an error that matches kind without repeating kind's text.
func Errorf(kind error, format string, args ...any) error {
	return &marked{kind: kind, cause: fmt.Errorf(format, args...)}
}

// Invalidf reports bad input.
func Invalidf(format string, args ...any) error { return Errorf(ErrInvalid, format, args...) }

// Limit reports that got is past the limit called name, such as "item size".
func Limit(name string, got, most int) error {
	return Errorf(ErrLimit, "%s limit exceeded: %d, at most %d", name, got, most)
}
