// Package client finds a store through lookup, follows its leader, and runs
// operations in a leased session, so that each takes effect once however often it is sent.
package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// A Pool holds a node's clients, one for each store that it names. They share one
// view of the members, which is started when first needed.
type Pool struct {
	lookup  *lookup.Client
	history *history
	worker  string
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	review  wake.Signal // has the view judged again

	mu      sync.Mutex
	cache   *lookup.Cache
	clients map[string]*Client
	closed  bool
}

// NewPool returns a pool with no clients. Their calls see ctx's values; its
// cancellation is ignored.
func NewPool(ctx context.Context, lookups *lookup.Client) *Pool {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	return &Pool{lookup: lookups, history: newHistory(ctx), worker: processName(ctx), ctx: ctx, stop: stop, review: wake.NewSignal(), clients: map[string]*Client{}}
}

// Client returns the client of the store with that name or ID, or of the default
// store for "". It does not look for the store yet.
func (p *Pool) Client(nameOrID string) *Client {
	nameOrID = cmp.Or(nameOrID, memberitem.DefaultName)
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.clients[nameOrID]
	if c == nil {
		c = newClient(p, nameOrID, p.closed)
		p.clients[nameOrID] = c
	}
	return c
}

// view returns the cache of every store's members.
func (p *Pool) view() (*lookup.Cache, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, remote.ErrClosed
	}
	if p.cache == nil {
		cache, err := p.lookup.NewCache(lookup.Type(memberitem.Type))
		if err != nil {
			return nil, err
		}
		p.cache = cache
		p.running.Go(func() { p.watch(cache) })
	}
	return p.cache, nil
}

// changed returns a channel that closes when the members change, or nil if there is no view.
func (p *Pool) changed() <-chan struct{} {
	if cache, err := p.view(); err == nil {
		return cache.Changed()
	}
	return nil
}

func (p *Pool) all() []*Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.clients))
}

func (p *Pool) watch(cache *lookup.Cache) {
	for {
		changed := cache.Changed()
		members := memberitem.Listings(cache.Lookup(lookup.Template{}))
		var again <-chan time.Time
		for _, c := range p.all() {
			if c.reviewHolds(members) {
				again = time.After(contestPause)
			}
			c.reconsider(members)
		}
		select {
		case <-changed:
		case <-p.review:
		case <-again:
		case <-p.ctx.Done():
			return
		}
	}
}

// Close confirms what was taken, gives up claims, locks and transactions, and
// ends the sessions. It waits at most a second for each store.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	var closing sync.WaitGroup
	for _, c := range p.all() {
		closing.Go(c.close)
	}
	closing.Wait()

	p.mu.Lock()
	p.stop()
	cache := p.cache
	p.mu.Unlock()
	p.running.Wait()
	if cache != nil {
		return cache.Close()
	}
	return nil
}
