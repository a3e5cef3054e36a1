package txn

import (
	"context"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/remote"
)

// A Participant is a service's part in two-phase commit. The manager repeats
// calls whose answers it did not get, and may make them concurrently.
type Participant interface {
	// Prepare votes, and gives the same vote if asked again. Prepared promises
	// that the changes are saved and can still go either way, whatever crashes.
	// After NotChanged the participant hears no more. Aborted, or any error,
	// aborts the transaction; so must a transaction that it does not know.
	Prepare(ctx context.Context, tx Ref) (State, error)
	// Commit applies prepared changes. It is called until it returns nil or [ErrUnknown].
	Commit(ctx context.Context, tx Ref) error
	// Abort undoes the changes, prepared or not. It is tried for 30 s; a
	// participant that was away for longer finds out with [Txn.State].
	Abort(ctx context.Context, tx Ref) error
}

// Methods returns the methods that a service offers, beside its own, to take part in transactions.
func Methods(p Participant) remote.Methods {
	told := func(f func(context.Context, Ref) error) remote.Method {
		return remote.Func(func(ctx context.Context, n wire.Notice) (struct{}, error) {
			return struct{}{}, f(ctx, Ref(n.Ref))
		})
	}
	return remote.Methods{
		wire.MethodPrepare: remote.Func(func(ctx context.Context, n wire.Notice) (State, error) {
			return p.Prepare(ctx, Ref(n.Ref))
		}),
		wire.MethodCommit: told(p.Commit),
		wire.MethodAbort:  told(p.Abort),
	}
}
