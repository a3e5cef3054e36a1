package space

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// pageSize is how many tuples Contents asks for at a time.
const pageSize = 512

// search returns the operation for tuples that are a T and match any of the templates.
func search[T any](kind wire.Kind, wait wire.Wait, templates ...tuple.Template) (op wire.Op, err error) {
	op = wire.Op{Kind: kind, Wait: wait, Templates: make([]tuple.Template, len(templates))}
	for i, t := range templates {
		if op.Templates[i], err = tuple.Bind[T](t); err != nil {
			break
		}
	}
	return op, err
}

// orAll makes no templates mean every tuple.
func orAll(templates []tuple.Template) []tuple.Template {
	if len(templates) == 0 {
		return make([]tuple.Template, 1)
	}
	return templates
}

// valueOf names the tuple in its error.
func valueOf[T any](t tuple.Tuple) (T, error) {
	v, err := tuple.As[T](t)
	if err != nil {
		return v, fmt.Errorf("tuple %.512s: %w", t.String(), err)
	}
	return v, nil
}

func firstValue[T any](reply wire.Reply, err error) (zero T, _ error) {
	if err != nil {
		return zero, err
	}
	if len(reply.Tuples) == 0 {
		return zero, fault.Invalidf("the store's reply holds no tuple")
	}
	return valueOf[T](reply.Tuples[0])
}

// Read returns a copy of the oldest match, and waits for one if need be.
func (s *Typed[T]) Read(ctx context.Context, template tuple.Template) (T, error) {
	return s.one(ctx, wire.Read, wire.Block, template)
}

// TryRead is Read that fails with [ErrNoMatch] rather than wait.
func (s *Typed[T]) TryRead(ctx context.Context, template tuple.Template) (T, error) {
	return s.one(ctx, wire.Read, wire.NoWait, template)
}

// ReadIfExists is Read that waits only while a match is claimed, delayed, or locked by a transaction.
func (s *Typed[T]) ReadIfExists(ctx context.Context, template tuple.Template) (T, error) {
	return s.one(ctx, wire.Read, wire.IfExists, template)
}

// Take removes and returns the oldest match, and waits for one if need be. Waiting
// takers are served in the order they came. A Take that fails has removed nothing,
// except that a tuple that does not fit in a T is moved to the space NAME.failed.
//
// The removal is final once the store has this node's receipt, which follows within
// 50 ms or on Close. If the process dies before that, the tuple comes back.
func (s *Typed[T]) Take(ctx context.Context, template tuple.Template) (T, error) {
	return s.one(ctx, wire.Take, wire.Block, template)
}

// TryTake is Take that fails with [ErrNoMatch] rather than wait.
func (s *Typed[T]) TryTake(ctx context.Context, template tuple.Template) (T, error) {
	return s.one(ctx, wire.Take, wire.NoWait, template)
}

// TakeIfExists is Take that waits only while a match is claimed, delayed, or locked by a transaction.
func (s *Typed[T]) TakeIfExists(ctx context.Context, template tuple.Template) (T, error) {
	return s.one(ctx, wire.Take, wire.IfExists, template)
}

func (s *Typed[T]) one(ctx context.Context, kind wire.Kind, wait wire.Wait, template tuple.Template) (T, error) {
	op, err := search[T](kind, wait, template)
	if err != nil {
		return firstValue[T](wire.Reply{}, err)
	}
	if kind == wire.Read {
		return firstValue[T](s.retrieve(ctx, op))
	}
	values, err := s.take(ctx, &op)
	if len(values) == 0 {
		return firstValue[T](wire.Reply{}, err)
	}
	return values[0], nil
}

// A catch is what one take got.
type catch[T any] struct {
	values  []T
	misfits []tuple.Tuple
	why     []error // the misfits do not fit
}

// sort converts the tuples, and returns those that do not fit.
func (c *catch[T]) sort(tuples []tuple.Tuple) (misfits client.Misfits) {
	for i, t := range tuples {
		if v, err := valueOf[T](t); err == nil {
			c.values = append(c.values, v)
		} else {
			c.misfits, c.why = append(c.misfits, t), append(c.why, err)
			misfits.Places = append(misfits.Places, i)
			misfits.Causes = append(misfits.Causes, wire.Clip(errors.Unwrap(err).Error(), wire.MaxMisfitCause))
		}
	}
	return misfits
}

// take returns the tuples that fit in a T, and an error that says what became of the others.
func (s *Typed[T]) take(ctx context.Context, op *wire.Op) ([]T, error) {
	var got catch[T]
	var asideErr, err error
	if len(s.rows) == 1 { // This spares copies of op.
		asideErr, err = s.takeAt(ctx, s.rows[0], op, &got)
	} else {
		asideErr, err = acrossRows(ctx, s.place, *op, func(ctx context.Context, row int, op wire.Op) (error, error) {
			return s.takeAt(ctx, s.rows[row], &op, &got)
		})
	}
	if err != nil || got.misfits == nil {
		return got.values, err
	}
	why, failed := errors.Join(got.why...), s.failed()
	if wire.NeedsUpgrade(asideErr) { // Such a store can only be given them back.
		if _, asideErr = failed.do(context.WithoutCancel(ctx), s.rows[0], wire.Op{Kind: wire.Write, Tuples: got.misfits}); asideErr != nil {
			return got.values, fmt.Errorf("%w; taken, and could not be kept in %s: %s", why, failed.name, asideErr.Error())
		}
	}
	if asideErr != nil {
		return got.values, fmt.Errorf("%w; kept in %s or moved to %s: %s", why, s.name, failed.name, asideErr.Error())
	}
	return got.values, fmt.Errorf("%w; moved to %s", why, failed.name)
}

func (s *Typed[T]) takeAt(ctx context.Context, row *client.Client, op *wire.Op, got *catch[T]) (asideErr, err error) {
	if err := s.address(ctx, row, op); err != nil {
		return nil, err
	}
	return row.TakeFitting(ctx, op, got.sort)
}

// TakeBatch waits until a tuple matches one of the templates, and then takes from
// 1 to limit of them, oldest first. It stops early after about 512 KiB. With an
// error for tuples that do not fit in a T, which move to NAME.failed, it still
// returns those that do.
func (s *Typed[T]) TakeBatch(ctx context.Context, limit int, templates ...tuple.Template) ([]T, error) {
	if limit <= 0 {
		return nil, fault.Invalidf("a batch's limit must be positive, got %d", limit)
	}
	op, err := search[T](wire.Take, wire.Block, templates...)
	if err != nil {
		return nil, err
	}
	op.Max = limit
	return s.take(ctx, &op)
}

func (p place) retrieve(ctx context.Context, op wire.Op) (wire.Reply, error) {
	return acrossRows(ctx, p, op, func(ctx context.Context, row int, op wire.Op) (wire.Reply, error) {
		return p.retrieveAt(ctx, p.rows[row], op)
	})
}

// retrieveAt spares the log a read that need not wait.
func (p place) retrieveAt(ctx context.Context, row *client.Client, op wire.Op) (wire.Reply, error) {
	if op.Kind == wire.Read && p.tx == nil {
		now := op
		now.Wait = wire.NoWait
		reply, err := p.look(ctx, row, now)
		if op.Wait == wire.NoWait || ctx.Err() != nil || !errors.Is(err, ErrNoMatch) && !errors.Is(err, ErrNoStore) {
			return reply, err
		}
	}
	return p.do(ctx, row, op)
}

// Count returns how many tuples match any of the templates, or how many there are
// if none is given. It leaves out those that are claimed, delayed or hidden by a transaction.
func (s *Typed[T]) Count(ctx context.Context, templates ...tuple.Template) (int, error) {
	op, err := search[T](wire.Count, wire.NoWait, orAll(templates)...)
	if err = errors.Join(err, s.outsideTransaction("a count")); err != nil {
		return 0, err
	}
	total := 0
	for _, row := range s.rows {
		reply, err := s.look(ctx, row, op)
		if err != nil {
			return 0, err
		}
		total += int(reply.Number)
	}
	return total, nil
}

// Contents yields the tuples that match any of the templates, or all if none is
// given, oldest first. A tuple that was there at the start and stays visible is
// yielded once; later writes are not. In a transaction it read-locks them. After
// an error for a tuple that does not fit in a T the loop may go on; any other is last.
func (s *Typed[T]) Contents(ctx context.Context, templates ...tuple.Template) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		op, err := search[T](wire.Scan, wire.NoWait, orAll(templates)...)
		if err == nil {
			err = s.eachPage(ctx, op, func(page wire.Reply) bool {
				return !slices.ContainsFunc(page.Tuples, func(t tuple.Tuple) bool { return !yield(valueOf[T](t)) })
			})
		}
		if err != nil {
			var zero T
			yield(zero, err)
		}
	}
}

// eachPage runs a listing through every row, for as long as visit returns true.
func (p place) eachPage(ctx context.Context, op wire.Op, visit func(wire.Reply) bool) error {
	op.Max = pageSize
	for row := 0; row < len(p.rows); {
		page, err := p.look(ctx, p.rows[row], op)
		if err != nil || !visit(page) {
			return err
		}
		if op.After, op.Through = page.Number, page.More().Through; op.After == 0 {
			row, op.Through = row+1, 0
		}
	}
	return nil
}
