// Package space gives programs shared bags of tuples, as JavaSpaces does, and the
// locks and registers that live beside them in a store.
//
// Node.Space returns a [Space] of plain tuples, and [Of] a view of it in Go types.
// A write is on the store's disk when it returns, and happens once however often
// the network makes it travel. For work that must not be lost, use a [Claim].
//
// Each way of getting a tuple has three forms. Read, Take and Claim wait until
// there is a match or their context ends. The Try forms never wait. The IfExists
// forms wait only while a match is claimed, delayed, or locked by a transaction.
package space

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// Errors, to be tested with [errors.Is].
var (
	// ErrNoMatch means that no tuple matched. A wait that reaches its context's
	// deadline matches both this and [context.DeadlineExceeded].
	ErrNoMatch = wire.ErrNoMatch
	// ErrLocked is to a lock what ErrNoMatch is to a tuple.
	ErrLocked = wire.ErrLocked
	// ErrNoStore means that a store is out of reach, or has no leader.
	ErrNoStore = client.ErrNoStore
	// ErrTwoStores means that two established stores have the name asked for.
	ErrTwoStores = client.ErrTwoStores
)

// A Space is a named bag of plain tuples. It needs no creating.
type Space = Typed[tuple.Tuple]

// Typed is a view of a space in which tuples are values of type T, mapped as by
// [tuple.From]. It sees only tuples of T's type and its subtypes. A view holds no
// resources, and is safe for concurrent use.
type Typed[T any] struct{ place }

// A place is a space and the way to use it.
type place struct {
	name    string
	rows    []*client.Client
	tx      *client.Enlistment
	nearest bool
	delay   time.Duration // of writes
}

// Of returns s as a space of Go values, such as Of[Job](node.Space("render")).
func Of[T any](s *Space) *Typed[T] {
	declare[T]()
	return &Typed[T]{s.place}
}

// Name returns the space's name.
func (s *Typed[T]) Name() string { return s.name }

// In returns a view whose operations are part of tx.
func (s *Typed[T]) In(tx *txn.Txn) *Typed[T] {
	view := *s
	view.tx = client.EnlistmentOf(tx)
	return &view
}

// Nearest returns a view that reads, counts and lists at the nearest member of
// each store. That needs no leader, but may miss the latest changes.
func (s *Typed[T]) Nearest() *Typed[T] {
	view := *s
	view.nearest = true
	return &view
}

// Leases renews and cancels, by ID, the leases of the store that s writes to.
func (s *Typed[T]) Leases() leasing.Client { return s.rows[0].Leases() }

// reservedMark is in the names of spaces that hold Djinn's own state, such as mailboxes.
const reservedMark = ":"

// address points op at the space in one row, and joins that row to the transaction.
func (p place) address(ctx context.Context, row *client.Client, op *wire.Op) error {
	if strings.Contains(p.name, reservedMark) {
		return fault.Invalidf("bad space name %.64q: names with %q are reserved", p.name, reservedMark)
	}
	if op.Space = p.name; p.tx == nil {
		return nil
	}
	op.Txn = p.tx.Ref.ID
	return p.tx.Enlist(ctx, row)
}

// do runs an operation that goes through the log.
func (p place) do(ctx context.Context, row *client.Client, op wire.Op) (wire.Reply, error) {
	if err := p.address(ctx, row, &op); err != nil {
		return wire.Reply{}, err
	}
	return row.Do(ctx, op)
}

// look runs an operation that only reads. In a transaction it takes locks, and so is logged.
func (p place) look(ctx context.Context, row *client.Client, op wire.Op) (wire.Reply, error) {
	if err := p.address(ctx, row, &op); err != nil {
		return wire.Reply{}, err
	}
	switch {
	case op.Txn != uuid.Nil:
		return row.Do(ctx, op)
	case p.nearest:
		return row.QueryNearest(ctx, op)
	default:
		return row.Query(ctx, op)
	}
}

func (p place) outsideTransaction(what string) error {
	if p.tx != nil {
		return fault.Invalidf("%s cannot be part of a transaction", what)
	}
	return nil
}

func tuplesOf[T any](values []T) (tuples []tuple.Tuple, err error) {
	if plain, ok := any(values).([]tuple.Tuple); ok {
		return plain, nil
	}
	tuples = make([]tuple.Tuple, len(values))
	for i, v := range values {
		if tuples[i], err = tuple.From(v); err != nil {
			return nil, err
		}
	}
	return tuples, nil
}

// Write stores a copy of each value, until it is taken. It stores all or none.
func (s *Typed[T]) Write(ctx context.Context, values ...T) error {
	tuples, err := tuplesOf(values)
	if err == nil {
		err = s.write(ctx, &wire.Op{Kind: wire.Write, Tuples: tuples})
	}
	return err
}

// WriteLeased is Write for tuples that vanish after term. It returns a lease for
// each, in order, which [Typed.Leases] can renew or cancel. The term may be [leasing.Forever].
func (s *Typed[T]) WriteLeased(ctx context.Context, term time.Duration, values ...T) ([]leasing.Lease, error) {
	if term == 0 || term == leasing.Any {
		term = leasing.Forever
	}
	tuples, err := tuplesOf(values)
	if err != nil {
		return nil, err
	}
	op := wire.Op{Kind: wire.Write, Tuples: tuples, Lease: wire.NewLeaseID(), Term: term}
	if err := s.write(ctx, &op); err != nil {
		return nil, err
	}
	leases := make([]leasing.Lease, len(values))
	for i := range leases {
		leases[i] = leasing.Lease{ID: wire.TupleLease(op.Lease, i), Term: term}
	}
	return leases, nil
}

// Delete removes every tuple of the space, of whatever type, and its registers.
func (s *Typed[T]) Delete(ctx context.Context) error {
	if err := s.outsideTransaction("deleting a space"); err != nil {
		return err
	}
	for _, row := range s.rows {
		if _, err := s.do(ctx, row, wire.Op{Kind: wire.Delete}); err != nil {
			return err
		}
	}
	return nil
}
