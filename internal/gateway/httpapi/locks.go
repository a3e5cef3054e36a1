package httpapi

import (
	"context"

	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
)

func (g *Gateway) acquireLock(x *exchange) error {
	wait, term := x.waitTime("wait"), x.duration("lease", leasing.DefaultTerm)
	acquire := tryOrWait(wait, g.store.TryLock, g.store.Lock)
	return answer(x, wait, func(ctx context.Context) (shape.Lock, error) {
		lock, err := acquire(ctx, x.r.PathValue("lock"), space.Lease(term), space.As(x.query.Get("as")))
		if err != nil {
			return shape.Lock{}, err
		}
		lease, err := g.handOver(x, leasing.Lease{ID: lock.Detach(), Term: term}, wait)
		return shape.Lock{Token: lock.Token(), Lease: lease}, err
	})
}

func (g *Gateway) lockHolder(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) (space.Holder, error) {
		return g.store.Holder(ctx, x.r.PathValue("lock"))
	})
}
