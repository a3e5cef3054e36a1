package registrar

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
	"github.com/djinn/djinn/remote"
)

// withdraw cancels leases, with their holders' words. A lease that has already ended is no error.
func (r *Registrar) withdraw(_ context.Context, requests []catalog.Withdrawal) (none struct{}, err error) {
	if len(requests) > catalog.MaxBatch {
		return none, fault.Limit("withdrawals per call", len(requests), catalog.MaxBatch)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range requests {
		if reg, _, err := r.grantor.Get(request.Lease); err == nil {
			rev, _ := r.items.Get(reg.id)
			r.commit(change{Before: rev, Reason: catalog.Cancelled, Detail: catalog.CleanDetail(request.Detail)})
		}
	}
	return none, nil
}

// deregisteredBy names the caller. A certified identity comes first, so that a long claim cannot push it out.
func deregisteredBy(ctx context.Context, claimed string) string {
	who := cmp.Or(claimed, "a program")
	if peer := remote.PeerFrom(ctx); peer != nil && peer.Identity != "" {
		who = peer.Identity + " (" + who + ")"
	}
	if origin := reading.OriginOf(ctx); origin != "" {
		who += ", from " + origin
	}
	return catalog.CleanDetail(catalog.DetailDeregistered + " by " + who)
}

// whyExpired explains a lease that has run out.
func (r *Registrar) whyExpired(rev *revision) string {
	reg, home := rev.Registration, rev.Head().Home
	host, term := reg.holder.Value().Host, time.Duration(reg.term.Load())
	passedOn := term == time.Nanosecond // as by a holder that stands in for a device, or for another lease
	switch {
	case home == r.config.ID:
		return fmt.Sprintf("its lease of %v ran out", term)
	case passedOn && home != uuid.Nil:
		return "its lease ran out"
	case passedOn:
		return fmt.Sprintf("it stopped answering the server on %s, which listed it", host)
	case reg.unheard.Load():
		return fmt.Sprintf("%s: nothing heard from %s since", catalog.DetailWhileDown, host)
	case home != uuid.Nil:
		return fmt.Sprintf("the server that keeps it, on %s, was silent for %v", host, term)
	}
	return fmt.Sprintf("its holder on %s was silent for %v", host, term)
}
