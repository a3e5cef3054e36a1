package flow

import (
	"context"

	"github.com/djinn/djinn/internal/base/wake"
)

// MaxSnapshots is how many copies of a listing one connection's calls may hold at once.
// Nothing knows their size beforehand, and a busy server starts thousands of calls before the first has to wait.
const MaxSnapshots = 16

type snapshotsKey struct{}

// LimitSnapshots returns a context for one connection's calls.
func LimitSnapshots(ctx context.Context) context.Context {
	return context.WithValue(ctx, snapshotsKey{}, make(chan struct{}, MaxSnapshots))
}

// HoldSnapshot waits until the caller's connection may hold another, and runs use, which takes and sends it.
func HoldSnapshot(ctx context.Context, use func() error) error {
	if held, ok := ctx.Value(snapshotsKey{}).(chan struct{}); ok {
		if err := wake.Send(ctx, held, struct{}{}); err != nil {
			return err
		}
		defer func() { <-held }()
	}
	return use()
}
