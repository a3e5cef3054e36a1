package httpapi

import (
	"context"
	"fmt"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// maxSteps bounds a transaction's answer too, since each step gives one tuple.
const maxSteps = 64

// A step is one operation of a transaction.
type step struct {
	Op    string      `json:"op"`
	Space string      `json:"space"`
	Type  string      `json:"type"`
	Where []string    `json:"where"`
	Tuple tuple.Tuple `json:"tuple"`
}

func (s step) check() error {
	switch selects := s.Type != "" || s.Where != nil; {
	case s.Op == "write" && (s.Tuple.IsZero() || selects):
		return fault.Invalidf(`a write has a "tuple", and no "type" or "where"`)
	case (s.Op == "read" || s.Op == "take") && !s.Tuple.IsZero():
		return fault.Invalidf(`a %s has "type" and "where", and no "tuple"`, s.Op)
	case s.Op != "write" && s.Op != "read" && s.Op != "take":
		return fault.Invalidf(`"op" is %q, not read, take or write`, s.Op)
	}
	return nil
}

// run returns the tuple that the step read, took or wrote.
func (s step) run(ctx context.Context, in *space.Space) (tuple.Tuple, error) {
	if err := s.check(); err != nil {
		return tuple.Tuple{}, err
	}
	switch template := tuple.Type(s.Type).Where(s.Where...); s.Op {
	case "read":
		return in.TryRead(ctx, template)
	case "take":
		return in.TryTake(ctx, template)
	default:
		return s.Tuple, in.Write(ctx, s.Tuple)
	}
}

// transact runs a whole transaction in one request, so that no caller can leave tuples locked.
func (g *Gateway) transact(x *exchange) error {
	var steps []step
	if x.decode(&steps); len(steps) > maxSteps {
		x.fail(fault.Limit("HTTP transaction steps", len(steps), maxSteps))
	}
	return answer(x, 0, func(ctx context.Context) ([]tuple.Tuple, error) {
		results := make([]tuple.Tuple, len(steps))
		return results, g.store.Transactions().Transact(ctx, func(ctx context.Context, tx *txn.Txn) (err error) {
			for i, s := range steps {
				if results[i], err = s.run(ctx, g.store.Space(s.Space).In(tx)); err != nil {
					return fmt.Errorf("step %d: %w", i+1, err)
				}
			}
			return nil
		})
	})
}

func (g *Gateway) listTransactions(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) ([]txn.Info, error) {
		infos, err := g.store.Transactions().List(ctx)
		return array(infos), err
	})
}
