package client

import (
	"context"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// hedgeDelay is the head start that each member gets over the next.
const hedgeDelay = 50 * time.Millisecond

// ErrUnlisted goes with [ErrNoStore] if lookup shows no such store.
var ErrUnlisted = fault.New("store.unlisted", "no store is registered")

// Glance is a query that waits for no store to appear and no leader to be elected. It asks
// each member once, the likeliest leader first, and only the leader answers: a member that
// has restarted may lack anything since its last snapshot.
func Glance(ctx context.Context, c *Client, op wire.Op) (wire.Reply, error) {
	members, err := listedMembers(ctx, c)
	if err != nil {
		return wire.Reply{}, err
	}
	type answer struct {
		reply wire.Reply
		err   error
	}
	answers := make(chan answer, len(members))
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i, m := range members {
		asking.Go(func() {
			var a answer
			var route remote.Route
			if a.err = wake.After(ctx, time.Duration(i)*hedgeDelay); a.err == nil {
				route, a.err = c.pool.lookup.Route(ctx, m.Item)
			}
			if a.err == nil {
				a.reply, a.err = query(ctx, route, wire.Query{Op: op})
			}
			answers <- a
		})
	}
	for range members {
		a := <-answers
		if err = a.err; err == nil || wire.NeedsUpgrade(err) || fault.IsAny(err, fault.ErrDenied, fault.ErrLimit) {
			return a.reply, err
		}
	}
	return wire.Reply{}, errNoStore("store %q does not answer: %s", c.name, err.Error())
}

func listedMembers(ctx context.Context, c *Client) ([]memberitem.Listing, error) {
	if registrars, _ := c.pool.lookup.Finder().Current(); len(registrars) == 0 {
		return nil, errNoStore("%w", fault.Errorf(ErrUnlisted, "no server is in reach"))
	}
	cache, err := c.pool.view()
	if err != nil {
		return nil, err
	}
	for {
		changed, stale := cache.Changed(), cache.Stale()
		all := memberitem.Listings(cache.Lookup(lookup.Template{}))
		if named, _ := memberitem.Choose(all, c.name); len(named) > 0 {
			return choose(all, c.name, c.storeInUse())
		} else if !stale {
			return nil, errNoStore("%w", fault.Errorf(ErrUnlisted, "no store called %q is registered%s", c.name, otherNames(all)))
		}
		if wake.On(ctx, changed) != nil {
			return nil, errNoStore("store %q was not found in time", c.name)
		}
	}
}
