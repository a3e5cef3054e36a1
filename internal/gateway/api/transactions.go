package api

import (
	"context"
	"fmt"

	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// maxSteps bounds a transaction's answer too, since each step gives one tuple.
const maxSteps = 64

// transact runs a whole transaction in one request, so that no caller can leave tuples locked.
func transact(r *Request) (any, error) {
	var steps []shape.Step
	if r.decode(&steps); len(steps) > maxSteps {
		r.fail(r.limit("transaction steps", len(steps), maxSteps))
	}
	return answer(r, 0, func(ctx context.Context) ([]tuple.Tuple, error) {
		results := make([]tuple.Tuple, len(steps))
		return results, r.store.Transactions().Transact(ctx, func(ctx context.Context, tx *txn.Txn) (err error) {
			for i, s := range steps {
				if results[i], err = s.Run(ctx, r.store.Space(s.Space).In(tx)); err != nil {
					return fmt.Errorf("step %d: %w", i+1, err)
				}
			}
			return nil
		})
	})
}

func listTransactions(r *Request) (any, error) {
	return answer(r, 0, r.store.Transactions().List)
}

func beginTransaction(r *Request) (any, error) {
	term := r.duration("lease", leasing.DefaultTerm)
	return answer(r, 0, func(ctx context.Context) (Held, error) {
		tx, err := r.store.Transactions().Begin(ctx, txn.Lease(term))
		if err != nil {
			return Held{}, err
		}
		return r.session.keep(tx.Ref().String(), hold{value: tx, release: tx.Abort}, shape.Transaction{Ref: tx.Ref()}), nil
	})
}

// transaction returns the one that the request names, which another process may have begun.
func (r *Request) transaction() *txn.Txn {
	tx, err := heldOr(r, r.required("transaction"), func(text string) (*txn.Txn, error) {
		var ref txn.Ref
		err := ref.UnmarshalText([]byte(text))
		return r.store.Transactions().Resume(ref), err
	})
	r.fail(err)
	return tx
}

func commitTransaction(r *Request) (any, error) {
	tx := r.transaction()
	return r.perform(func(ctx context.Context) error {
		if err := tx.Commit(ctx); err != nil {
			return err
		}
		r.session.finish(r.Params.Get("transaction"))
		ctx, cancel := context.WithTimeout(ctx, r.node.Timeout())
		defer cancel()
		_, _ = tx.Wait(ctx) // So that what follows normally sees the effects, in every store.
		return nil
	})
}
