package httpapi

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
)

func (g *Gateway) listLeases(x *exchange) error {
	var leases []shape.ServiceLease
	for _, text := range x.required("service") {
		id := x.serviceID(text)
		if term, remaining, ok := g.config.Registrar.Lease(id); ok {
			leases = append(leases, shape.ServiceLease{Service: id, Term: shape.Seconds(term), Remaining: shape.Seconds(remaining)})
		}
	}
	return x.reply(leases)
}

// handOver gives a lease to the caller. One that ran during a wait starts its term
// afresh. The gateway keeps nothing of it, so it outlasts the gateway.
func (g *Gateway) handOver(x *exchange, lease leasing.Lease, wait time.Duration) (shape.Lease, error) {
	if wait == 0 {
		return shape.LeaseOf(lease), nil
	}
	ctx, cancel := x.within(0)
	defer cancel()
	return g.renew(ctx, lease)
}

// handOverToken is handOver for a claim, whose token is its lease's ID.
func (g *Gateway) handOverToken(x *exchange, token string, term, wait time.Duration) (shape.Lease, error) {
	id, err := uuid.Parse(token)
	if err != nil {
		return shape.Lease{}, err
	}
	return g.handOver(x, leasing.Lease{ID: leasing.ID(id), Term: term}, wait)
}

func (g *Gateway) renew(ctx context.Context, lease leasing.Lease) (shape.Lease, error) {
	renewals, err := g.store.Leases().Renew(ctx, lease)
	if err != nil {
		return shape.Lease{}, err
	}
	lease.Term = renewals[0].Term
	return shape.LeaseOf(lease), renewals[0].Err
}

func (x *exchange) leaseID() leasing.ID {
	id, err := uuid.Parse(x.r.PathValue("lease"))
	if err != nil {
		x.fail(fault.Invalidf("%q is no lease ID, which is a UUID", x.r.PathValue("lease")))
	}
	return leasing.ID(id)
}

func (g *Gateway) renewLease(x *exchange) error {
	x.required("lease")
	lease := leasing.Lease{ID: x.leaseID(), Term: x.term(0)}
	return answer(x, 0, func(ctx context.Context) (shape.Lease, error) { return g.renew(ctx, lease) })
}

func (g *Gateway) cancelLease(x *exchange) error {
	id := x.leaseID()
	return x.perform(func(ctx context.Context) error {
		refusals, err := g.store.Leases().Cancel(ctx, id)
		if err != nil {
			return err
		}
		return refusals[0]
	})
}
