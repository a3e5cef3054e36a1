package space

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// rowPatience is how long one row may hold up a wait that another could end.
const rowPatience = time.Second

// An attempt runs a read, a take or a claim at one row.
type attempt[R any] func(ctx context.Context, row int, op wire.Op) (R, error)

// acrossRows runs op on a space of any number of rows. It attempts one row at a
// time without waiting, and waits by reading at all of them, so that it never holds
// two tuples and one row alone decides who gets each.
func acrossRows[R any](ctx context.Context, p place, op wire.Op, try attempt[R]) (result R, err error) {
	if len(p.rows) == 1 {
		return try(ctx, 0, op)
	}
	now := op
	now.Wait = wire.NoWait
	if op.Wait == wire.NoWait {
		return sweep(ctx, p, now, try)
	}
	for range backoff.Attempts(ctx, time.Millisecond, 250*time.Millisecond) {
		result, err = sweep(ctx, p, now, skipSlowRows(p, try))
		if !keepLooking(ctx, err) {
			return result, err
		}
		if op.Wait == wire.IfExists && p.tx != nil {
			// From outside the transaction, what it has itself taken would look worth waiting for.
			return sweep(ctx, p, op, try)
		}
		row, err := p.awaitMatch(ctx, op)
		if err != nil {
			return result, err
		}
		// Another may take it first, or hold a read lock on it.
		if result, err = try(ctx, row, now); !keepLooking(ctx, err) {
			return result, err
		}
	}
	return result, ctx.Err()
}

// skipSlowRows passes over a row that is out of reach or slow, for a caller that will go on to wait at all of them.
func skipSlowRows[R any](p place, try attempt[R]) attempt[R] {
	return func(ctx context.Context, row int, op wire.Op) (none R, _ error) {
		if !p.rows[row].InReach() {
			return none, ErrNoMatch
		}
		ctx, cancel := context.WithTimeout(ctx, rowPatience)
		defer cancel()
		result, err := try(ctx, row, op)
		if errors.Is(err, context.DeadlineExceeded) {
			return none, ErrNoMatch
		}
		return result, err
	}
}

func keepLooking(ctx context.Context, err error) bool {
	return errors.Is(err, ErrNoMatch) || errors.Is(err, ErrNoStore) && ctx.Err() == nil
}

// sweep attempts the rows in order. It says that nothing matched only if all of them did.
func sweep[R any](ctx context.Context, p place, op wire.Op, try attempt[R]) (none R, _ error) {
	failure := ErrNoMatch
	for row := range p.rows {
		result, err := try(ctx, row, op)
		if !keepLooking(ctx, err) {
			return result, err
		}
		if errors.Is(err, ErrNoStore) {
			failure = err
		} else if ctx.Err() != nil && op.Wait != wire.NoWait {
			return none, err // The wait used up the time.
		}
	}
	return none, failure
}

// awaitMatch returns the first row to show a match. It takes no locks, so it waits
// outside any transaction, but no longer than that lasts.
func (p place) awaitMatch(ctx context.Context, op wire.Op) (int, error) {
	tx := p.tx
	p.tx = nil
	read := wire.Op{Kind: wire.Read, Templates: op.Templates, Wait: op.Wait}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(p.rows))
	var reading sync.WaitGroup
	for i, row := range p.rows {
		reading.Go(func() {
			if _, errs[i] = p.retrieveAt(ctx, row, read); !errors.Is(errs[i], ErrNoMatch) && ctx.Err() == nil {
				cancel()
			}
		})
	}
	var ended error
	if tx != nil {
		ended = awaitEnd(ctx, tx)
		cancel()
	}
	reading.Wait()
	if ended != nil {
		return 0, ended
	}
	if row := slices.Index(errs, nil); row >= 0 {
		return row, nil
	}
	return 0, slices.MaxFunc(errs, func(a, b error) int { return cmp.Compare(severity(a), severity(b)) })
}

// awaitEnd returns why tx can no longer be used, or nil if ctx ends first.
func awaitEnd(ctx context.Context, tx *client.Enlistment) error {
	_, err := tx.Manager.Do(ctx, wire.Op{Kind: wire.Await, Ref: &tx.Ref, Wait: wire.Block})
	switch {
	case ctx.Err() != nil:
		return nil
	case err == nil:
		return txn.ErrNotActive
	}
	return err
}

// severity ranks the errors of rows, so that one out of reach never passes for no match.
func severity(err error) int {
	switch {
	case errors.Is(err, ErrNoStore):
		return 2
	case errors.Is(err, ErrNoMatch):
		return 0
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return 1
	default:
		return 3
	}
}

// Fetch is Read that also moves the match to the first row of a spread space, so
// that later reads find it there. The move is a transaction: at no time can the
// tuple be taken twice. It keeps the time left on its lease, but not the lease's ID.
func (s *Typed[T]) Fetch(ctx context.Context, template tuple.Template) (T, error) {
	return s.fetch(ctx, wire.Block, template)
}

// TryFetch is Fetch that fails with [ErrNoMatch] rather than wait.
func (s *Typed[T]) TryFetch(ctx context.Context, template tuple.Template) (T, error) {
	return s.fetch(ctx, wire.NoWait, template)
}

func (s *Typed[T]) fetch(ctx context.Context, wait wire.Wait, template tuple.Template) (T, error) {
	op, err := search[T](wire.Read, wait, template)
	if err = errors.Join(err, s.outsideTransaction("moving a tuple")); err != nil {
		return firstValue[T](wire.Reply{}, err)
	}
	return firstValue[T](acrossRows(ctx, s.place, op, func(ctx context.Context, row int, op wire.Op) (wire.Reply, error) {
		if row == 0 {
			return s.retrieveAt(ctx, s.rows[0], op)
		}
		return s.move(ctx, row, op)
	}))
}

func (p place) move(ctx context.Context, from int, op wire.Op) (moved wire.Reply, err error) {
	op.Kind = wire.Take
	err = (*txn.Manager)(client.NewRows(p.rows[0])).Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
		p.tx = client.EnlistmentOf(tx)
		if moved, err = p.do(ctx, p.rows[from], op); err != nil {
			return err
		}
		write := wire.Op{Kind: wire.Write, Tuples: moved.Tuples, Term: moved.More().Remaining}
		if write.Term > 0 {
			write.Lease = wire.NewLeaseID()
		}
		_, err := p.do(ctx, p.rows[0], write)
		return err
	})
	return moved, err
}
