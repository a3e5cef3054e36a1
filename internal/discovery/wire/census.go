package wire

import (
	"context"
	"sync/atomic"
)

// A Census is how many registrars of its groups a registrar has in reach, itself included.
// It is 0 while that registrar may yet hear of more. The registrar keeps it, and its announcer tells it to finders.
type Census struct{ atomic.Int32 }

type censusKey struct{}

// WithCensus returns a context under which a registrar and an announcer share one census.
func WithCensus(ctx context.Context) context.Context {
	return context.WithValue(ctx, censusKey{}, new(Census))
}

// CensusFrom returns the shared census, or else one that nobody else sees.
func CensusFrom(ctx context.Context) *Census {
	if census, ok := ctx.Value(censusKey{}).(*Census); ok {
		return census
	}
	return new(Census)
}
