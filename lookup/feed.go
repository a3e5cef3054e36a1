package lookup

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/merge"
	"github.com/djinn/djinn/remote"
)

const filterRetry = 5 * time.Second

var errCacheClosed = fault.Errorf(remote.ErrClosed, "the cache or its client was closed")

// run feeds the cache from each registrar, or else from peers, and keeps its time.
func (c *Cache) run() {
	defer close(c.stopped)
	defer context.AfterFunc(c.client.ctx, func() { c.cancel(errCacheClosed) })()
	var feeds sync.WaitGroup
	defer feeds.Wait()
	if c.filter != nil {
		feeds.Go(c.retryUndecided)
	}
	if c.client.peers.Serves(&c.query) {
		feeds.Go(c.followPeers)
	}
	// The first view should count every registrar that answers at the start.
	var gathered atomic.Bool
	feeds.Go(func() {
		if _, err := c.client.finder.Await(c.ctx); err != nil && c.ctx.Err() == nil {
			c.cancel(err)
		}
		gathered.Store(true)
		c.wake.Notify()
	})

	fed := map[*remote.Conn]bool{}
	for c.ctx.Err() == nil {
		registrars, changed := c.client.finder.Current()
		maps.DeleteFunc(fed, func(conn *remote.Conn, _ bool) bool { return conn.Err() != nil })
		var due <-chan time.Time
		c.update(func(now time.Duration) {
			for _, registrar := range registrars {
				if gathered.Load() && !fed[registrar.Conn] && registrar.Conn.Err() == nil {
					fed[registrar.Conn] = true
					source := c.view.Connect(registrar.ID)
					feeds.Go(func() { c.feed(registrar, source) })
				}
			}
			c.view.Tick(now)
			c.judgeFreshness(now)
			if c.wakeAt = c.nextDue(); c.wakeAt != lease.Forever {
				due = time.After(c.wakeAt - now)
			}
		})
		select {
		case <-changed:
		case <-due:
		case <-c.wake:
		case <-c.ctx.Done():
		}
	}
}

// update runs f under the lock, and then draws the consequences.
func (c *Cache) update(f func(now time.Duration)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	f(now)
	c.judgeFreshness(now)
	if next := c.nextDue(); next < c.wakeAt {
		c.wakeAt = next
		c.wake.Notify()
	}
}

func (c *Cache) nextDue() time.Duration {
	if c.partlyAt != 0 {
		return min(c.view.Next(), c.partlyAt+stragglerWait)
	}
	return c.view.Next()
}

func (c *Cache) judgeFreshness(now time.Duration) {
	synced, syncing := c.view.Progress()
	switch {
	case c.fresh && synced+syncing == 0 && c.ctx.Err() == nil && !c.peersSuffice():
		c.fresh = false
		c.report(logged{status: Stale})
	case c.fresh || synced == 0 && (syncing > 0 || !c.peersSuffice()):
		c.partlyAt = 0
	case syncing == 0 || c.partlyAt != 0 && now >= c.partlyAt+stragglerWait:
		c.fresh, c.filled, c.partlyAt = true, true, 0
		c.report(logged{status: Synced})
	case c.partlyAt == 0:
		c.partlyAt = now
	}
}

// feed follows one registrar for the life of its connection.
func (c *Cache) feed(registrar discovery.Registrar, source *merge.Source) {
	defer c.update(func(now time.Duration) { c.view.Disconnect(source, now) })
	for attempt := range backoff.Attempts(c.ctx, 50*time.Millisecond, 2*time.Second) {
		if registrar.Conn.Err() != nil {
			return
		}
		err := c.follow(registrar, source)
		if catalog.LacksOperator(err) {
			c.giveUpOn(registrar, source, catalog.ExplainRefusal(err, "the server"))
			return
		}
		if fault.IsAny(err, remote.ErrInvalid, remote.ErrDenied, remote.ErrLimit) {
			c.refused(registrar, err)
		}
		attempt.Wake = registrar.Conn.Done()
	}
}

// refused ends a cache that has nobody else to ask and has never worked.
func (c *Cache) refused(registrar discovery.Registrar, err error) {
	c.mu.RLock()
	synced, syncing := c.view.Progress()
	hopeless := !c.filled && synced+syncing == 1
	c.mu.RUnlock()
	if hopeless {
		c.cancel(err)
	} else {
		c.client.Logger().Warn("a registrar refused a watch", "registrar", registrar.Addr, "err", err)
	}
}

// giveUpOn drops a registrar that cannot read the query. If it was the last, and the cache has never worked, that ends it.
func (c *Cache) giveUpOn(registrar discovery.Registrar, source *merge.Source, err error) {
	c.update(func(now time.Duration) {
		c.view.Disconnect(source, now)
		if synced, syncing := c.view.Progress(); !c.filled && synced+syncing == 0 {
			c.cancel(err)
		}
	})
	if c.ctx.Err() == nil {
		c.client.Logger().Warn("a registrar refused a watch", "registrar", registrar.Addr, "err", err)
	}
}

func (c *Cache) follow(registrar discovery.Registrar, source *merge.Source) error {
	request := catalog.WatchRequest{Query: c.query, After: source.Cursor}
	for update, err := range remote.Stream[catalog.Update](c.ctx, routeTo(registrar), catalog.MethodWatch, request) {
		if err != nil {
			return err
		}
		states, err := c.decode(update, nil)
		if err != nil {
			return err
		}
		c.update(func(now time.Duration) { c.apply(source, update, states, now) })
	}
	return nil
}

// decode returns the state that each change puts. That is nil for a removal.
// A record that trust, if set, refuses is turned into a removal.
func (c *Cache) decode(update catalog.Update, trust func(*catalog.Item) bool) ([]*merge.State, error) {
	states := make([]*merge.State, len(update.Changes))
	for i, change := range update.Changes {
		if change.Reason != "" {
			continue
		}
		record, err := catalog.Decode(change.Record)
		if err != nil {
			return nil, err
		}
		state := &merge.State{Record: record}
		if trust != nil && !trust(&state.Item) {
			update.Changes[i] = catalog.Change{ID: record.ID, Stamp: record.Stamp, Reason: catalog.Unmatched}
			continue
		}
		state.Endpoints = c.client.rank(state.Endpoints)
		state.Hidden = !c.admits(state)
		states[i] = state
	}
	return states, nil
}

func (c *Cache) apply(source *merge.Source, update catalog.Update, states []*merge.State, now time.Duration) {
	if update.Reset {
		c.view.Reset(source)
	}
	for i, change := range update.Changes {
		switch put := states[i] != nil; {
		case put && source.IsPeer():
			c.view.PutLeased(source, states[i], change.Term, now)
		case put:
			c.view.Put(source, states[i], now)
		case source.IsPeer():
			c.view.RemoveLeased(source, change.ID, change.Stamp, causeOf(change), now)
		default:
			c.view.Remove(source, change.ID, change.Stamp, causeOf(change), now)
		}
	}
	if update.Synced {
		c.view.Synced(source, update.Cursor, update.Warming, now)
	}
}

func causeOf(change catalog.Change) merge.Cause {
	return merge.Cause{Reason: change.Reason, Detail: catalog.CleanDetail(change.Detail)}
}

// admits runs the filter, and remembers a state that it leaves undecided.
func (c *Cache) admits(state *merge.State) bool {
	if c.filter == nil {
		return true
	}
	keep, err := c.filter(itemOf(state))
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if other := c.undecided[state.ID]; other == nil || other.Stamp.Compare(state.Stamp) < 0 {
			c.undecided[state.ID] = state
		}
	}
	return keep && err == nil
}

func (c *Cache) retryUndecided() {
	for wake.After(c.ctx, filterRetry) == nil {
		var due []*merge.State
		c.mu.Lock()
		for id, state := range c.undecided {
			if current := c.view.Current(id); current != nil && current.Hidden && current.Stamp == state.Stamp {
				due = append(due, current)
			}
		}
		clear(c.undecided)
		c.mu.Unlock()
		for _, state := range due {
			if c.admits(state) {
				c.update(func(now time.Duration) { c.view.Reveal(state, now) })
			}
		}
	}
}
