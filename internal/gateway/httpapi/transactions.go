package httpapi

import (
	"context"
	"fmt"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// maxSteps bounds a transaction's answer too, since each step gives one tuple.
const maxSteps = 64

// transact runs a whole transaction in one request, so that no caller can leave tuples locked.
func (g *Gateway) transact(x *exchange) error {
	var steps []shape.Step
	if x.decode(&steps); len(steps) > maxSteps {
		x.fail(fault.Limit("HTTP transaction steps", len(steps), maxSteps))
	}
	return answer(x, 0, func(ctx context.Context) ([]tuple.Tuple, error) {
		results := make([]tuple.Tuple, len(steps))
		return results, g.store.Transactions().Transact(ctx, func(ctx context.Context, tx *txn.Txn) (err error) {
			for i, s := range steps {
				if results[i], err = s.Run(ctx, g.store.Space(s.Space).In(tx)); err != nil {
					return fmt.Errorf("step %d: %w", i+1, err)
				}
			}
			return nil
		})
	})
}

func (g *Gateway) listTransactions(x *exchange) error {
	return answer(x, 0, g.store.Transactions().List)
}
