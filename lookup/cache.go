package lookup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/merge"
	"github.com/djinn/djinn/internal/lookup/peer"
)

// A CacheOption changes a cache.
type CacheOption func(*Cache)

// Filter keeps out the items for which keep returns false. One for which it
// returns an error is undecided: hidden, and tried again every five seconds.
// Keep may block, for instance to call the service, and may run concurrently.
func Filter(keep func(Item) (bool, error)) CacheOption { return func(c *Cache) { c.filter = keep } }

// A Cache is a local copy of the items that match a template, kept up to date
// from every registrar. With none in reach it follows peers, and keeps its last
// view of the items that no peer answers for.
// It is safe for concurrent use.
type Cache struct {
	client  *Client
	query   catalog.Query
	filter  func(Item) (bool, error)
	alone   bool // as in SyncAlone
	start   time.Time
	ctx     context.Context // ends at Close, or when registrars refuse the query
	cancel  context.CancelCauseFunc
	stopped chan struct{}
	wake    wake.Signal

	mu        sync.RWMutex
	view      merge.View
	undecided map[uuid.UUID]*merge.State
	fresh     bool          // synced and not stale
	filled    bool          // has been fresh
	partlyAt  time.Duration // when the first of several registrars synced; zero otherwise
	peers     peer.Status
	wakeAt    time.Duration
	changed   wake.Broadcast
	watchers  int
	log       *sequence.Log[logged]
}

// NewCache starts a cache, and does not wait for it to fill. Close it when done.
func (c *Client) NewCache(template Template, options ...CacheOption) (*Cache, error) {
	if template.err != nil {
		return nil, template.err
	}
	cache := &Cache{
		client: c, query: template.query, start: time.Now(), stopped: make(chan struct{}), wake: wake.NewSignal(),
		undecided: map[uuid.UUID]*merge.State{}, log: sequence.New[logged](watchBacklog, 0),
	}
	for _, option := range options {
		option(cache)
	}
	cache.view.OnChange = func(change merge.Change) {
		if change.Before != nil && change.After != nil {
			c.itemChanged(&change.Before.Item, &change.After.Item)
		}
		cache.report(logged{Change: change})
	}
	cache.ctx, cache.cancel = context.WithCancelCause(context.WithoutCancel(c.ctx))
	if err := c.spawn(cache.run); err != nil {
		cache.cancel(err)
		return nil, err
	}
	return cache, nil
}

// now is never zero.
func (c *Cache) now() time.Duration { return time.Since(c.start) + 1 }

// Lookup returns the cached items that also match template, in order of name.
func (c *Cache) Lookup(template Template) []Item {
	if template.err != nil {
		return nil
	}
	c.mu.RLock()
	states := slices.AppendSeq(make([]*merge.State, 0, 16), c.view.Select(&template.query))
	c.mu.RUnlock()
	slices.SortFunc(states, func(a, b *merge.State) int { return byName(&a.Item, &b.Item) })
	return collect.Map(states, itemOf)
}

// Get returns the cached item with an ID.
func (c *Cache) Get(id uuid.UUID) (Item, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	state, ok := c.view.Get(id)
	return itemOf(state), ok
}

func itemOf(state *merge.State) Item {
	if state == nil {
		return Item{}
	}
	return Item(state.Clone())
}

// Len counts the cached items.
func (c *Cache) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.view.Len()
}

// Stale reports whether the cache may be out of date: no registrar is in reach,
// and peers do not answer for all that it holds.
func (c *Cache) Stale() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return !c.fresh
}

// Changed returns a channel that closes at the next change, staleness included.
// Get it before reading the cache, so that no change falls in between.
func (c *Cache) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed.Next()
}

// Synced waits until the cache has been filled once. If ctx's deadline passes
// first, the error also matches [ErrNoRegistrar].
func (c *Cache) Synced(ctx context.Context) error {
	return c.await(ctx, func() bool { return c.filled })
}

// await waits until ready, which runs under the lock, says so.
func (c *Cache) await(ctx context.Context, ready func() bool) error {
	for {
		changed := c.Changed()
		c.mu.RLock()
		ok := ready()
		c.mu.RUnlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-ctx.Done():
			return c.whyNot(ctx)
		}
	}
}

// whyNot explains a wait that ctx has ended.
func (c *Cache) whyNot(ctx context.Context) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) || !c.Stale() {
		return ctx.Err()
	}
	_, err := c.client.finder.Await(ctx)
	if err == nil {
		err = fault.Errorf(ErrNoRegistrar, "no registrar has answered yet")
	}
	c.mu.RLock()
	status := c.peers
	c.mu.RUnlock()
	return fault.Errorf(ctx.Err(), "%w", c.client.unanswered(err, &c.query, status))
}

// Discard hides an item that turned out not to work. It comes back when it
// changes, or after ten seconds if it is still registered.
func (c *Cache) Discard(id uuid.UUID) {
	c.update(func(now time.Duration) { c.view.Discard(id, now) })
}

// Close stops the cache and ends its watches. What it holds can still be read.
func (c *Cache) Close() error {
	c.cancel(errCacheClosed)
	<-c.stopped
	return nil
}

// Await waits until at least n items match, and returns all that do. If ctx ends
// first it returns those that there are, and an error that after a deadline
// matches [ErrNoMatch] or [ErrNoRegistrar].
func (c *Client) Await(ctx context.Context, template Template, n int) ([]Item, error) {
	if n < 1 {
		return nil, fault.Invalidf("cannot wait for %d items", n)
	}
	cache, err := c.NewCache(template)
	if err != nil {
		return nil, err
	}
	defer cache.Close()
	var items []Item
	for len(items) < n && err == nil {
		err = cache.await(ctx, func() bool { return cache.filled && cache.view.Len() >= n })
		items = cache.Lookup(Template{})
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ErrNoRegistrar) {
		err = fault.Errorf(err, "%w", fault.Errorf(ErrNoMatch, "found %d of the %d wanted for %v", len(items), n, template))
	}
	return items, err
}
