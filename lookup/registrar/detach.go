package registrar

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/reading"
)

// shareWait is how long the answer to a detach waits for the other registrars.
const shareWait = 250 * time.Millisecond

// detach makes this registrar the home of an item.
func (r *Registrar) detach(ctx context.Context, request catalog.Registration) (codec.Raw, error) {
	rev, _, err := r.accept(ctx, request, reading.OriginOf(ctx), true)
	if err != nil {
		return "", err
	}
	r.saver.markDirty(rev.Registration) // a renewal is saved too
	if err := r.saver.flush(); err != nil {
		return "", fmt.Errorf("the item is listed, but would be lost in a restart: %w", err)
	}
	r.mu.RLock()
	shared := rev.Registration.shared
	r.mu.RUnlock()
	if shared != nil {
		ctx, cancel := context.WithTimeout(ctx, shareWait)
		defer cancel()
		_ = shared.Flush(ctx) // the others get it when they can
	}
	return rev.Encoded, nil
}

// Share holds the detached items whose home this is at every other registrar
// that finder finds, from now until Close. Call it once.
func (r *Registrar) Share(finder *discovery.Finder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil || r.joiner != nil {
		return
	}
	r.finder = finder
	r.joiner = join.New(r.ctx, finder, join.Options{Skip: r.config.ID, Logger: r.config.Logger})
	for rev := range r.items.Select(&catalog.Query{}) {
		r.reshare(change{After: rev})
	}
}

// reshare passes a change of a detached item on to the other registrars.
func (r *Registrar) reshare(c change) {
	var shared *join.Registration
	if c.Before != nil {
		shared, c.Before.Registration.shared = c.Before.Registration.shared, nil
	}
	if c.After == nil || r.joiner == nil || c.After.Head().Home != r.config.ID {
		if shared != nil && c.Reason == catalog.Expired {
			shared.Expire()
		} else if shared != nil {
			shared.Explain(c.Detail)
			shared.Drop()
		}
		return
	}
	record := c.After.Record()
	if c.After.Registration.Origin() != "" {
		record = record.WithoutLoopback()
	}
	// Replacing in place spares the others a moment without the item.
	if shared == nil || shared.Copy(record) != nil {
		id := record.ID
		// Add fails only once the registrar is closing.
		shared, _ = r.joiner.Add(join.Config{Record: record, Owner: r.own, OnEnd: func(error) { r.unshared(id) }})
	}
	c.After.Registration.shared = shared
}

// unshared removes a detached item that was deregistered or superseded at another registrar.
func (r *Registrar) unshared(id uuid.UUID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rev, ok := r.items.Get(id); ok && rev.Registration.shared != nil && rev.Registration.shared.Err() != nil {
		r.commit(change{Before: rev, Reason: catalog.Cancelled, Detail: cmp.Or(rev.Registration.shared.Detail(), catalog.DetailElsewhere)})
	}
}
