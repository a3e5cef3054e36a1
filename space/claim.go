package space

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// DefaultAttempts is how often a tuple may fail before it is moved aside.
const DefaultAttempts = 5

// DefaultBackoff is how long [Claim.FailWith] hides a tuple after its first failure.
// The default attempts then span 15 s.
const DefaultBackoff = time.Second

// An Option changes a claim or a lock.
type Option func(*options)

type options struct {
	term     time.Duration
	attempts int
	backoff  *time.Duration
	holder   string
	onWait   *func(Place) // a pointer keeps the struct comparable
}

func optionsOf(opts []Option) options {
	o := options{attempts: DefaultAttempts}
	for _, option := range opts {
		option(&o)
	}
	return o
}

// Lease sets how long a claim or a lock outlives a holder that stops renewing it.
// The default is 10 s, and the least is 100 ms.
func Lease(term time.Duration) Option { return func(o *options) { o.term = term } }

// Attempts sets how many failed claims move a tuple to the space NAME.failed. Zero means no limit.
func Attempts(n int) Option { return func(o *options) { o.attempts = n } }

// Backoff sets how long a tuple stays hidden after its first failure. Each later
// failure doubles that, up to 5 minutes. Zero gives it back at once.
func Backoff(first time.Duration) Option { return func(o *options) { o.backoff = &first } }

// A Claim is a take that is final only when acknowledged. Until then the tuple is
// hidden, and the claim renews itself. If the worker dies, the tuple comes back.
type Claim[T any] struct {
	Value T
	// Attempt is 1, plus the claims of this tuple that failed or ran out.
	Attempt int

	place   place
	row     int
	lease   leasing.ID
	backoff *time.Duration // nil unless it was asked for
	hold    *client.Hold   // nil for a claim that was resumed
}

// Claim claims the oldest match, and waits for one if need be. A tuple that does
// not fit in a T counts as a failed attempt, and is reported.
func (s *Typed[T]) Claim(ctx context.Context, template tuple.Template, opts ...Option) (*Claim[T], error) {
	return s.claim(ctx, wire.Block, template, opts)
}

// TryClaim is Claim that fails with [ErrNoMatch] rather than wait.
func (s *Typed[T]) TryClaim(ctx context.Context, template tuple.Template, opts ...Option) (*Claim[T], error) {
	return s.claim(ctx, wire.NoWait, template, opts)
}

// ClaimIfExists is Claim that waits only while a match is claimed, delayed, or locked
// by a transaction. So its [ErrNoMatch] tells a worker that all the work is done.
func (s *Typed[T]) ClaimIfExists(ctx context.Context, template tuple.Template, opts ...Option) (*Claim[T], error) {
	return s.claim(ctx, wire.IfExists, template, opts)
}

func (s *Typed[T]) claim(ctx context.Context, wait wire.Wait, template tuple.Template, opts []Option) (*Claim[T], error) {
	op, err := search[T](wire.Claim, wait, template)
	if err = cmp.Or(err, s.outsideTransaction("a claim")); err != nil {
		return nil, err
	}
	o := optionsOf(opts)
	op.Term, op.Max, op.Label = o.term, o.attempts, wire.Clip(cmp.Or(o.holder, s.rows[0].Worker()), wire.MaxName)
	c := &Claim[T]{place: s.place, backoff: o.backoff}
	c.hold, err = acrossRows(ctx, s.place, op, func(ctx context.Context, row int, op wire.Op) (*client.Hold, error) {
		if err := s.address(ctx, s.rows[row], &op); err != nil {
			return nil, err
		}
		c.row = row
		return s.rows[row].Hold(ctx, op)
	})
	if err != nil {
		return nil, err
	}
	c.lease, c.Attempt = c.hold.ID(), int(c.hold.Reply.Number)
	if c.Value, err = firstValue[T](c.hold.Reply, nil); err != nil {
		_, failErr := c.fail(ctx, cmp.Or(errors.Unwrap(err), err), c.backoff)
		return nil, errors.Join(err, failErr)
	}
	return c, nil
}

// Ack removes the tuple for good and, in the same step, writes the results to its
// space. They are structs or tuples, of any type. If the claim has ended it does
// neither, and fails with [leasing.ErrUnknownLease]. If the results are refused, as
// with [tuple.ErrInvalid] or [tuple.ErrLimit], the claim goes on.
func (c *Claim[T]) Ack(ctx context.Context, results ...any) error {
	tuples, err := tuplesOf(results)
	if err != nil {
		return err
	}
	_, err = c.place.do(ctx, c.place.rows[c.row], wire.Op{Kind: wire.Write, Claim: c.lease, Tuples: tuples})
	if !errors.Is(err, fault.ErrInvalid) && !errors.Is(err, fault.ErrLimit) && !errors.Is(err, fault.ErrDenied) {
		c.Detach()
	}
	return err
}

// Fail gives the tuple back, and counts a failed attempt. The tuple is
// available at once, unless it was claimed with [Backoff]. Prefer [Claim.FailWith].
func (c *Claim[T]) Fail(ctx context.Context) error {
	_, err := c.fail(ctx, nil, c.backoff)
	return err
}

// FailWith is Fail that keeps the cause beside the tuple, and backs off: by [DefaultBackoff], unless
// it or the claim was given a [Backoff]. It returns how long the tuple stays hidden. That is
// 0 if it has moved to NAME.failed, and in a store of version 1, which keeps no causes either. The node logs that once.
func (c *Claim[T]) FailWith(ctx context.Context, cause error, opts ...Option) (time.Duration, error) {
	return c.fail(ctx, cause, cmp.Or(optionsOf(opts).backoff, c.backoff, new(DefaultBackoff)))
}

func (c *Claim[T]) fail(ctx context.Context, cause error, backoff *time.Duration) (time.Duration, error) {
	op := wire.Op{Kind: wire.Fail}
	if cause != nil {
		op.Label = wire.Clip(cause.Error(), wire.MaxCause)
	}
	if backoff != nil {
		op.Delay = *backoff
	}
	if err := wire.CheckDelay(op.Delay); err != nil { // The claim goes on.
		return 0, err
	}
	reply, err := c.end(ctx, op)
	if err == nil && op.Delay > 0 && reply.Number == 0 {
		client.ExplainMissingBackoff(ctx, c.place.rows[c.row])
	}
	return time.Duration(reply.Number), err
}

// Release gives the tuple back without counting an attempt, as closing the node does.
func (c *Claim[T]) Release(ctx context.Context) error {
	_, err := c.end(ctx, wire.Op{Kind: wire.Release})
	return err
}

func (c *Claim[T]) end(ctx context.Context, op wire.Op) (wire.Reply, error) {
	c.Detach()
	op.Lease = c.lease
	return c.place.rows[c.row].Do(ctx, op)
}

// Done is closed when this process no longer keeps the claim: it was ended,
// detached or lost. It is nil for a claim that was resumed.
func (c *Claim[T]) Done() <-chan struct{} {
	if c.hold == nil {
		return nil
	}
	return c.hold.Done()
}

// Err says why Done is closed, and is nil until then.
func (c *Claim[T]) Err() error {
	if c.hold == nil {
		return nil
	}
	return c.hold.Err()
}

// Detach stops renewing the claim, so that whoever has its Token can take it over.
func (c *Claim[T]) Detach() {
	if c.hold != nil {
		c.hold.Forget()
	}
}

// Renew makes a detached or resumed claim last for term from now, and returns the term granted.
func (c *Claim[T]) Renew(ctx context.Context, term time.Duration) (time.Duration, error) {
	renewals, err := c.place.rows[c.row].Leases().Renew(ctx, leasing.Lease{ID: c.lease, Term: term})
	if err != nil {
		return 0, err
	}
	return renewals[0].Term, renewals[0].Err
}

// Token returns the claim's secret as text, for [Typed.ResumeClaim]. It is the
// lease's ID as a UUID, with ".N" added if the tuple lies in row N of a spread space.
func (c *Claim[T]) Token() string {
	if c.row == 0 {
		return uuid.UUID(c.lease).String()
	}
	return uuid.UUID(c.lease).String() + "." + strconv.Itoa(c.row)
}

// ResumeClaim returns the claim that a token names, to be renewed or ended. It has
// no Value, and does not renew itself.
func (s *Typed[T]) ResumeClaim(token string) (*Claim[T], error) {
	idText, rowText, _ := strings.Cut(token, ".")
	id, idErr := uuid.Parse(idText)
	row, rowErr := strconv.ParseUint(cmp.Or(rowText, "0"), 10, 16)
	if idErr != nil || rowErr != nil || id == uuid.Nil || int(row) >= len(s.rows) {
		return nil, fault.Invalidf("%.64q is not the token of a claim in this space", token)
	}
	return &Claim[T]{place: s.place, row: int(row), lease: leasing.ID(id)}, s.outsideTransaction("a claim")
}
