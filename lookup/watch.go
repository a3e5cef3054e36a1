package lookup

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/merge"
)

// An Event is one step of a watch.
type Event struct {
	Kind EventKind `json:"event"`
	ID   uuid.UUID `json:"id,omitzero"`
	// Item is the new state, or for Removed the last one.
	Item Item `json:"item,omitzero"`
	// Previous is the state before a Changed.
	Previous Item   `json:"-"`
	Reason   Reason `json:"reason,omitempty"`
	// Detail explains a removal to people, as in "check failed: connection refused". It may be empty.
	Detail string `json:"detail,omitempty"`
	// Time is when the watch learned of it.
	Time time.Time `json:"time,omitzero"`
}

// An EventKind says what an [Event] reports.
type EventKind string

// For each ID the order is Added, any number of Changed, Removed.
const (
	Added   EventKind = "added"
	Changed EventKind = "changed"
	Removed EventKind = "removed"
	// Synced says that the events so far add up to what registrars hold or, with none in reach, peers.
	Synced EventKind = "synced"
	// Stale says that no registrar is in reach. Synced follows when one is, or when peers answer for every item.
	Stale EventKind = "stale"
)

// A Reason says why an item was removed.
type Reason string

// The reasons.
const (
	// Expired means that its holder stopped renewing.
	Expired = Reason(catalog.Expired)
	// Cancelled means that it was closed or deregistered.
	Cancelled = Reason(catalog.Cancelled)
	// Unmatched means that it changed, and fails the template or filter now.
	Unmatched = Reason(catalog.Unmatched)
	// Lost means that it was missing after a break in the history.
	Lost = Reason(catalog.Lost)
	// Discarded means that [Cache.Discard] hid it.
	Discarded = Reason(catalog.Discarded)
)

// watchBacklog is how far a watcher may fall behind its cache and still get every step.
var watchBacklog = sequence.Limits{Count: 16384, Bytes: 16 << 20}

// logged is a change of the view, or else of its status.
type logged struct {
	merge.Change
	status EventKind
	at     time.Time
}

func (c *Cache) report(step logged) {
	if c.watchers > 0 {
		step.at = c.wallClock()
		c.log.Append(step, sizeOf(step.Before)+sizeOf(step.After))
	}
	c.changed.Notify()
}

func (c *Cache) wallClock() time.Time { return network.From(c.client.ctx).WallClock().UTC() }

func sizeOf(state *merge.State) (bytes int) {
	if state != nil {
		for _, t := range state.Attributes {
			bytes += t.Size()
		}
	}
	return bytes
}

// Watch is [Cache.Watch] on a cache that lasts as long as the loop.
func (c *Client) Watch(ctx context.Context, template Template) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		cache, err := c.NewCache(template)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer cache.Close()
		cache.Watch(ctx)(yield)
	}
}

// Watch waits for the cache to fill, and yields its items as Added, then Synced,
// and then the changes, through any outage. An error, such as ctx's, is the last
// thing yielded. The loop may use the cache. If it falls 16,384 events behind, it
// gets the difference from the present instead, followed by Synced.
func (c *Cache) Watch(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		c.countWatcher(+1)
		defer c.countWatcher(-1)
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(c.ctx, func() { cancel(context.Cause(c.ctx)) })()

		if err := c.Synced(ctx); err != nil {
			if c.ctx.Err() != nil {
				err = context.Cause(c.ctx)
			}
			yield(Event{}, err)
			return
		}
		seen := map[uuid.UUID]*merge.State{}
		buffer := make([]logged, 64)
		steps, after := c.difference(seen)
		for {
			for _, step := range steps {
				if ctx.Err() != nil {
					break
				}
				event := step.event(seen)
				if event.Time = step.at; !yield(event, nil) {
					return
				}
			}
			batch, err := c.log.Await(ctx, after, buffer)
			if err != nil {
				yield(Event{}, err)
				return
			}
			if steps, after = batch.Values, batch.Last; batch.Missed > 0 {
				steps, after = c.difference(seen)
			}
		}
	}
}

func (c *Cache) countWatcher(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchers += delta; c.watchers == 0 {
		c.log.Trim(c.log.Last())
	}
}

// difference returns the steps from seen to the present, and the present's place in the log.
func (c *Cache) difference(seen map[uuid.UUID]*merge.State) (steps []logged, last uint64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for id, before := range seen {
		if _, ok := c.view.Get(id); !ok {
			steps = append(steps, logged{Change: merge.Change{Before: before, Cause: merge.Cause{Reason: catalog.Lost}}})
		}
	}
	removals := len(steps)
	for after := range c.view.Select(&catalog.Query{}) {
		if before := seen[after.ID]; before == nil || !before.Equal(&after.Item) {
			steps = append(steps, logged{Change: merge.Change{Before: before, After: after}})
		}
	}
	slices.SortFunc(steps[removals:], func(a, b logged) int { return byName(&a.After.Item, &b.After.Item) })
	if steps = append(steps, logged{status: Synced}); !c.fresh {
		steps = append(steps, logged{status: Stale})
	}
	now := c.wallClock()
	for i := range steps {
		steps[i].at = now
	}
	return steps, c.log.Last()
}

// event returns the step as an Event, and records it in seen.
func (l logged) event(seen map[uuid.UUID]*merge.State) Event {
	switch {
	case l.status != "":
		return Event{Kind: l.status}
	case l.After == nil:
		delete(seen, l.Before.ID)
		return Event{Kind: Removed, ID: l.Before.ID, Item: itemOf(l.Before), Reason: Reason(l.Reason), Detail: l.Detail}
	}
	seen[l.After.ID] = l.After
	if l.Before == nil {
		return Event{Kind: Added, ID: l.After.ID, Item: itemOf(l.After)}
	}
	return Event{Kind: Changed, ID: l.After.ID, Item: itemOf(l.After), Previous: itemOf(l.Before)}
}
