package httpapi

import (
	"context"

	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
)

// A held is a lock that the caller has for as long as its lease lasts.
type held struct {
	Token uint64 `json:"token"`
	Lease grant  `json:"lease"`
}

func (g *Gateway) acquireLock(x *exchange) error {
	wait, term := x.span("wait"), x.duration("lease", leasing.DefaultTerm)
	acquire := g.store.TryLock
	if wait > 0 {
		acquire = g.store.Lock
	}
	return answer(x, wait, func(ctx context.Context) (held, error) {
		lock, err := acquire(ctx, x.r.PathValue("lock"), space.Lease(term), space.As(x.query.Get("as")))
		if err != nil {
			return held{}, err
		}
		lease, err := g.handOver(x, leasing.Lease{ID: lock.Detach(), Term: term}, wait)
		return held{lock.Token(), lease}, err
	})
}

func (g *Gateway) lockHolder(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) (space.Holder, error) {
		return g.store.Holder(ctx, x.r.PathValue("lock"))
	})
}
