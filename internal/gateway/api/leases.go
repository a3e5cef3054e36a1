package api

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
)

// A grant is a claim, a message or a lock that the store has just given.
type grant struct {
	hold
	term time.Duration
	// token names the lease, if that can be known while it is being renewed.
	token string
	// detach stops the renewals, and returns the token.
	detach func() string
	// show describes the grant to the caller.
	show func(shape.Lease) any
}

// acquire waits for a grant. A session keeps it. Any other caller is handed its lease, which
// outlasts the gateway. One that ran during a wait then starts its term afresh.
func (r *Request) acquire(wait time.Duration, get func(context.Context) (grant, error)) (any, error) {
	return answer(r, wait, func(ctx context.Context) (any, error) {
		defer r.mentionMissingStore(ctx)()
		g, err := get(r.onBehalf(ctx))
		if err != nil {
			return nil, err
		}
		if r.session != nil {
			return r.session.keep(g.token, g.hold, g.show(shape.Lease{ID: g.token, Term: shape.Seconds(g.term)})), nil
		}
		id, err := uuid.Parse(g.detach())
		lease := leasing.Lease{ID: leasing.ID(id), Term: g.term}
		if err != nil || wait == 0 {
			return g.show(shape.LeaseOf(lease)), err
		}
		ctx, cancel := r.within(0)
		defer cancel()
		renewed, err := r.renew(ctx, lease)
		return g.show(renewed), err
	})
}

func (r *Request) renew(ctx context.Context, lease leasing.Lease) (shape.Lease, error) {
	renewals, err := r.store.Leases().Renew(ctx, lease)
	if err != nil {
		return shape.Lease{}, err
	}
	lease.Term = renewals[0].Term
	return shape.LeaseOf(lease), renewals[0].Err
}

func (r *Request) leaseID() leasing.ID {
	id, err := uuid.Parse(r.Params.Get("id"))
	if err != nil {
		r.fail(fault.Invalidf("%q is no lease ID, which is a UUID", r.Params.Get("id")))
	}
	return leasing.ID(id)
}

func renewLease(r *Request) (any, error) {
	r.required("lease")
	lease := leasing.Lease{ID: r.leaseID(), Term: r.term(0)}
	return answer(r, 0, func(ctx context.Context) (shape.Lease, error) {
		renewed, err := r.renew(ctx, lease)
		if err == nil || errors.Is(err, leasing.ErrUnknownLease) {
			err = cmp.Or(r.lossOf(ctx, lease.ID), err)
		}
		return renewed, err
	})
}

func cancelLease(r *Request) (any, error) {
	id := r.leaseID()
	return r.perform(func(ctx context.Context) error {
		refusals, err := r.store.Leases().Cancel(ctx, id)
		if err != nil {
			return err
		}
		return refusals[0]
	})
}
