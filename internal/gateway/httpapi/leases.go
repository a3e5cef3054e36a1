package httpapi

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
)

// A grant is a lease of the store's. The gateway keeps nothing of it, so it
// outlasts the gateway, and any server of the group can renew it.
type grant struct {
	ID uuid.UUID `json:"id"`
	// Term is absent if the lease has no end.
	Term *float64 `json:"term,omitempty"`
}

func grantOf(lease leasing.Lease) grant { return grant{uuid.UUID(lease.ID), seconds(lease.Term)} }

// A countdown shows a service's lease without its ID, which is the holder's secret.
type countdown struct {
	Service   uuid.UUID `json:"service"`
	Term      *float64  `json:"term,omitempty"`
	Remaining *float64  `json:"remaining,omitempty"`
}

// seconds is how answers give a duration. It is nil for one with no end.
func seconds(d time.Duration) *float64 {
	if d == leasing.Forever {
		return nil
	}
	return new(float64(d.Milliseconds()) / 1000)
}

func (g *Gateway) listLeases(x *exchange) error {
	countdowns := []countdown{}
	for _, text := range x.required("service") {
		id := x.serviceID(text)
		if term, remaining, ok := g.config.Registrar.Lease(id); ok {
			countdowns = append(countdowns, countdown{id, seconds(term), seconds(remaining)})
		}
	}
	return x.reply(countdowns)
}

// handOver gives a lease to the caller. One that ran during a wait starts its term afresh.
func (g *Gateway) handOver(x *exchange, lease leasing.Lease, wait time.Duration) (grant, error) {
	if wait == 0 {
		return grantOf(lease), nil
	}
	ctx, cancel := x.within(0)
	defer cancel()
	return g.renew(ctx, lease)
}

// handOverToken is handOver for a claim, whose token is its lease's ID.
func (g *Gateway) handOverToken(x *exchange, token string, term, wait time.Duration) (grant, error) {
	id, err := uuid.Parse(token)
	if err != nil {
		return grant{}, err
	}
	return g.handOver(x, leasing.Lease{ID: leasing.ID(id), Term: term}, wait)
}

func (g *Gateway) renew(ctx context.Context, lease leasing.Lease) (grant, error) {
	renewals, err := g.store.Leases().Renew(ctx, lease)
	if err != nil {
		return grant{}, err
	}
	lease.Term = renewals[0].Term
	return grantOf(lease), renewals[0].Err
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
	return answer(x, 0, func(ctx context.Context) (grant, error) { return g.renew(ctx, lease) })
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
