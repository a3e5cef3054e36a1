package leasing

import (
	"context"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/remote"
)

// A Client reaches the methods that [Grantor.Methods] offers.
type Client struct {
	Target remote.Target
	Prefix string
}

// A Renewal is the answer for one lease: the term granted, or why none was.
type Renewal struct {
	Term time.Duration
	Err  error
}

// Renew asks for each lease's Term again, counted from now. One lease's failure
// does not affect the others. The error is for the call as a whole.
func (c Client) Renew(ctx context.Context, leases ...Lease) ([]Renewal, error) {
	terms, err := callInBatches[time.Duration](ctx, c, renewMethod, leases)
	if err != nil {
		return nil, err
	}
	renewals := make([]Renewal, len(terms))
	for i, term := range terms {
		switch {
		case term == termUnknown:
			renewals[i].Err = ErrUnknownLease
		case term <= termInvalid:
			renewals[i].Err = errBadTerm(leases[i].Term)
		default:
			renewals[i].Term = term
		}
	}
	return renewals, nil
}

// Cancel ends leases now. It returns nil or [ErrUnknownLease] for each, and an
// error for the call as a whole.
func (c Client) Cancel(ctx context.Context, ids ...ID) ([]error, error) {
	cancelled, err := callInBatches[bool](ctx, c, cancelMethod, ids)
	if err != nil {
		return nil, err
	}
	errs := make([]error, len(cancelled))
	for i, ok := range cancelled {
		if !ok {
			errs[i] = ErrUnknownLease
		}
	}
	return errs, nil
}

func callInBatches[R, A any](ctx context.Context, c Client, method string, args []A) ([]R, error) {
	results := make([]R, 0, len(args))
	for batch := range slices.Chunk(args, maxBatch) {
		answers, err := remote.Call[[]R](ctx, c.Target, c.Prefix+method, batch, remote.Idempotent)
		if err != nil {
			return nil, err
		}
		if len(answers) != len(batch) {
			return nil, fault.Invalidf("the grantor answered for %d leases out of %d", len(answers), len(batch))
		}
		results = append(results, answers...)
	}
	return results, nil
}
