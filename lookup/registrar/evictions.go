package registrar

import (
	"context"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
)

// evictionBacklog bounds the evictions that wait to be told. A holder that misses one learns of it when it renews.
var evictionBacklog = sequence.Limits{Count: 1024, Bytes: 1 << 20}

// An eviction is a deregistration from under a holder.
type eviction struct {
	catalog.Eviction
	origin, serviceType string
}

// tellEvictions sends those that may be the caller's: of items from its machine, with a type that it may register.
// It starts with the recent ones, since a holder asks only after it has registered.
func (r *Registrar) tellEvictions(ctx context.Context, _ struct{}, send func([]catalog.Eviction) error) error {
	origin, caller := reading.OriginOf(ctx), secure.CallerFrom(ctx)
	buffer := make([]eviction, 4)
	for after := uint64(0); ; {
		batch, err := r.evictions.Await(ctx, after, buffer)
		if err != nil {
			return err
		}
		after = batch.Last
		var own []catalog.Eviction
		r.mu.Lock()
		for _, e := range batch.Values {
			if _, _, recent := r.evicted.Get(e.ID, r.now()); recent && e.origin == origin && caller.May(secure.Register, e.serviceType) {
				own = append(own, e.Eviction)
			}
		}
		r.mu.Unlock()
		if len(own) == 0 {
			continue
		}
		if err := send(own); err != nil {
			return err
		}
	}
}
