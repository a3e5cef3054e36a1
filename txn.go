package djinn

import (
	"context"

	"github.com/djinn/djinn/txn"
)

// Transactions returns the transaction manager of the node's store.
func (n *Node) Transactions() *txn.Manager { return n.Store().Transactions() }

// Transact runs f in a transaction, which commits if f returns nil and otherwise
// aborts. An operation is part of it when it is made through a space's In(tx).
func (n *Node) Transact(ctx context.Context, f func(ctx context.Context, tx *txn.Txn) error, options ...txn.Option) error {
	return n.Transactions().Transact(ctx, f, options...)
}
