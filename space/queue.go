package space

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// After returns a view of s whose writes stay hidden for delay. Until then only
// the IfExists forms notice them, and wait. The term of a lease starts after the delay.
func After[T any](s *Typed[T], delay time.Duration) *Typed[T] {
	view := *s
	view.delay = delay
	return &view
}

// write runs a Write operation, with the view's delay.
func (p place) write(ctx context.Context, op *wire.Op) error {
	if err := p.address(ctx, p.rows[0], op); err != nil {
		return err
	}
	if p.delay == 0 {
		_, err := p.rows[0].DoInPlace(ctx, op)
		return err
	}
	if op.Kind, op.Delay = wire.Schedule, p.delay; op.Term > 0 && op.Term != leasing.Forever {
		op.Term = lease.After(p.delay, op.Term)
	}
	_, err := p.rows[0].DoInPlace(ctx, op)
	return wire.ExplainUpgrade(err, "a delay")
}

// An Entry is a tuple, with what the store keeps beside its fields. Times are by the clock of the store's leader.
type Entry struct {
	Tuple tuple.Tuple `json:"tuple"`
	// Attempt, Worker and Since describe the claim of a tuple that is claimed.
	Attempt int       `json:"attempt,omitzero"`
	Worker  string    `json:"worker,omitzero"`
	Since   time.Time `json:"since,omitzero"`
	// Due is when a tuple that is delayed comes out.
	Due time.Time `json:"due,omitzero"`
	// Failure is the last one, or zero if none is recorded.
	Failure Failure `json:"failure,omitzero"`
}

// A Failure is a failed attempt at a tuple.
type Failure struct {
	// Attempts counts the failed attempts, this one included.
	Attempts int `json:"attempts"`
	// Error is what the worker gave as the cause, cut to 2 KiB. It is empty if it gave none.
	Error  string    `json:"error"`
	Worker string    `json:"worker"`
	Time   time.Time `json:"time,omitzero"`
}

func entryOf(t tuple.Tuple, d wire.Details) Entry {
	date := func(ms int64) time.Time {
		if ms == 0 {
			return time.Time{}
		}
		return time.UnixMilli(ms).UTC()
	}
	e := Entry{Tuple: t, Attempt: int(d.Attempt), Worker: d.Worker, Since: date(d.Since), Due: date(d.Due)}
	if f := d.Failure; f != nil {
		e.Failure = Failure{int(f.Number), f.Cause, f.Worker, date(f.Date)}
	}
	return e
}

// Claims yields the claimed tuples of s that match any of the templates, or all if
// none is given, oldest first. An error is the last thing yielded.
func Claims[T any](ctx context.Context, s *Typed[T], templates ...tuple.Template) iter.Seq2[Entry, error] {
	return inspect[T](ctx, s.place, wire.Claimed, templates)
}

// Delayed is [Claims] for the tuples that were written with a delay, or wait to be tried again.
func Delayed[T any](ctx context.Context, s *Typed[T], templates ...tuple.Template) iter.Seq2[Entry, error] {
	return inspect[T](ctx, s.place, wire.Delayed, templates)
}

// Failures is [Claims] for the tuples that have moved from s to the space NAME.failed.
func Failures[T any](ctx context.Context, s *Typed[T], templates ...tuple.Template) iter.Seq2[Entry, error] {
	return inspect[T](ctx, s.failed(), wire.Ready, templates)
}

// failed returns the space of p's failures.
func (p place) failed() place {
	p.name += wire.FailedSuffix
	return p
}

func inspect[T any](ctx context.Context, p place, selection wire.Selection, templates []tuple.Template) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		op, err := search[T](wire.Inspect, wire.NoWait, orAll(templates)...)
		if err = cmp.Or(err, p.outsideTransaction("a listing of claims, delays or failures")); err == nil {
			op.Select = selection
			err = p.eachPage(ctx, op, func(page wire.Reply) bool {
				details := page.More().Details
				for i := range min(len(page.Tuples), len(details)) {
					if !yield(entryOf(page.Tuples[i], details[i]), nil) {
						return false
					}
				}
				return true
			})
		}
		if err != nil {
			yield(Entry{}, wire.ExplainUpgrade(err, "a listing of claims, delays or failures"))
		}
	}
}

// retryBatch is the most tuples that Retry moves in one operation.
const retryBatch = 2048

// Retry moves the tuples of the space NAME.failed that match any of the templates, or
// all if none is given, back to s, and returns how many. They arrive as new tuples, with
// no attempts counted. The move is one transaction, and works in a full store.
func Retry[T any](ctx context.Context, s *Typed[T], templates ...tuple.Template) (moved int, _ error) {
	op, err := search[T](wire.Take, wire.NoWait, orAll(templates)...)
	if err != nil {
		return 0, err
	}
	move := func(ctx context.Context, p place) error {
		moved = 0
		for _, row := range p.rows {
			n, err := moveBack(ctx, p, row, op)
			if moved += n; err != nil {
				return err
			}
		}
		return nil
	}
	if s.tx != nil {
		err = move(ctx, s.place)
	} else {
		err = (*txn.Manager)(client.NewRows(s.rows[0])).Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
			return move(ctx, s.In(tx).place)
		})
	}
	if err != nil {
		return 0, err
	}
	return moved, nil
}

// moveBack moves the failures of one row. It stops at a count, so that it ends while workers go on failing.
func moveBack(ctx context.Context, p place, row *client.Client, take wire.Op) (moved int, _ error) {
	outside := p.failed()
	outside.tx, outside.nearest = nil, false
	count, err := outside.look(ctx, row, wire.Op{Kind: wire.Count, Templates: take.Templates})
	for left := int(count.Number); err == nil && moved < left; {
		var n int
		take.Max = min(left-moved, retryBatch)
		if n, err = moveSomeBack(ctx, p, row, take); errors.Is(err, ErrNoMatch) {
			return moved, nil
		}
		moved += n
	}
	return moved, err
}

func moveSomeBack(ctx context.Context, p place, row *client.Client, take wire.Op) (int, error) {
	if err := p.failed().address(ctx, row, &take); err != nil {
		return 0, err
	}
	var taken []tuple.Tuple
	moveErr, err := row.TakeFitting(ctx, &take, func(tuples []tuple.Tuple) client.Misfits {
		all := client.Misfits{BackTo: p.name}
		for i := range tuples {
			all.Places = append(all.Places, i)
		}
		taken = tuples
		return all
	})
	if err != nil {
		return 0, err
	}
	if wire.NeedsUpgrade(moveErr) { // Such a store can only be given copies.
		_, moveErr = p.do(ctx, row, wire.Op{Kind: wire.Write, Tuples: taken})
	}
	return len(taken), moveErr
}
