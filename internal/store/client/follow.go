package client

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// outagePatience is how long a call that does not wait rides out the absence
	// of a store that was reached before: enough for a restart or an election.
	outagePatience = 10 * time.Second
	// memberDialTimeout is how long one of several members may take to connect.
	memberDialTimeout = time.Second
	// The pauses between attempts to reach the store.
	shortestPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond
	probeTimeout                = 250 * time.Millisecond
)

// A contact is a member and the way to it.
type contact struct {
	memberitem.Listing
	route remote.Route
}

// outOfReach reports whether err may pass if the call is made again, or elsewhere.
func outOfReach(err error) bool {
	return errors.Is(err, wire.ErrNotLeader) || errors.Is(err, remote.ErrUnreachable) && !errors.Is(err, remote.ErrDenied)
}

// InReach reports whether the store is worth asking without a long wait: it is
// not known to be out of reach.
func (c *Client) InReach() bool { return c.outage.Load() == nil }

// patience is how long a call that does not wait looks for the store.
func (c *Client) patience() time.Duration {
	if c.inUse.Load() == nil {
		return c.pool.lookup.Timeout()
	}
	return max(c.pool.lookup.Timeout(), outagePatience)
}

// Try makes c a [remote.Target] for the store's leader. It looks for one until
// its patience runs out, and then fails with [ErrNoStore].
func (c *Client) Try(ctx context.Context, attempt func(remote.Route) error) (err error) {
	start := time.Now()
	over := func() bool {
		err = c.tryOnce(ctx, func(at *contact) error { return attempt(at.route) })
		return !errors.Is(err, ErrNoStore) || time.Since(start) >= c.patience()
	}
	if over() { // Even with ctx over, so that the error says what is missing.
		return err
	}
	for round := range backoff.Attempts(ctx, shortestPause, longestPause) {
		if over() {
			return err
		}
		round.Wake = c.pool.changed()
	}
	return fault.Errorf(ctx.Err(), "%w", err)
}

// tryOnce runs attempt at the last known leader, and then at each member in turn.
func (c *Client) tryOnce(ctx context.Context, attempt func(*contact) error) error {
	if known := c.leader.Load(); known != nil && !c.superseded(known) {
		if err := c.attemptAt(known, attempt); !outOfReach(err) {
			return err
		}
	}
	members, err := c.members(ctx)
	if err != nil {
		return c.noteOutage(err)
	}
	answered := false
	for _, m := range members {
		var at *contact
		if at, err = c.connect(ctx, m, len(members)); err == nil {
			c.leader.Store(at)
			err = c.attemptAt(at, attempt)
		}
		if !outOfReach(err) {
			return err
		}
		answered = answered || errors.Is(err, wire.ErrNotLeader)
	}
	if answered {
		return c.noteOutage(errNoStore("store %q has no leader: a majority of its members may be out of reach", c.name))
	}
	return c.noteOutage(errNoStore("store %q is out of reach: %s", c.name, err.Error()))
}

func (c *Client) attemptAt(at *contact, attempt func(*contact) error) error {
	err := attempt(at)
	c.noteResult(at, err)
	return err
}

func (c *Client) noteResult(at *contact, err error) {
	if outOfReach(err) {
		c.leader.CompareAndSwap(at, nil)
	} else if err == nil {
		c.reached(at)
	}
}

func (c *Client) reached(at *contact) {
	if c.outage.Load() != nil {
		c.outage.Store(nil)
	}
	if !at.Provisional {
		c.adopt(at)
	}
}

// adopt makes an established store the one in use, if none is yet.
func (c *Client) adopt(at *contact) {
	if c.inUse.Load() == nil {
		c.inUse.CompareAndSwap(nil, &at.Store)
		c.pool.review.Notify()
	}
}

func (c *Client) noteOutage(err error) error {
	if errors.Is(err, ErrNoStore) {
		c.outage.Store(&err)
	}
	return err
}

func (c *Client) storeInUse() uuid.UUID {
	if id := c.inUse.Load(); id != nil {
		return *id
	}
	return uuid.Nil
}

// members waits for a first full view, so that it cannot miss a second store of the name.
func (c *Client) members(ctx context.Context) ([]memberitem.Listing, error) {
	cache, err := c.pool.view()
	if err != nil {
		return nil, err
	}
	if !c.synced.Load() {
		ctx, cancel := context.WithTimeout(ctx, c.pool.lookup.Timeout())
		defer cancel()
		if err := cache.Synced(ctx); errors.Is(err, remote.ErrDenied) || errors.Is(err, remote.ErrClosed) {
			return nil, err
		} else if err != nil {
			return nil, errNoStore("%w", fault.Errorf(lookup.ErrNoRegistrar, "%s", err.Error()))
		}
		c.synced.Store(true)
	}
	all := memberitem.Listings(cache.Lookup(lookup.Template{}))
	c.followRetirement(ctx, all)
	return choose(all, c.name, c.storeInUse())
}

func (c *Client) connect(ctx context.Context, m memberitem.Listing, of int) (*contact, error) {
	timeout := c.patience()
	if of > 1 {
		timeout = memberDialTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	route, err := c.pool.lookup.Route(ctx, m.Item)
	if err != nil && !errors.Is(err, remote.ErrClosed) {
		err = fault.Errorf(remote.ErrUnreachable, "%w", err)
	}
	return &contact{m, route}, err
}

// reconsider leaves a leader that has been replaced. One that is frozen or cut
// off answers nothing, so its connection is closed to free the calls in flight.
func (c *Client) reconsider(all []memberitem.Listing) {
	c.nearest.Store(nil)
	old := c.leader.Load()
	if old == nil {
		return
	}
	replaced := slices.ContainsFunc(all, func(m memberitem.Listing) bool {
		return m.Supersedes(old.Member) || m.Store == old.Store && m.Epoch == old.Epoch && m.Leader && m.ID != old.ID && m.Term > old.Term
	})
	if !replaced || !c.leader.CompareAndSwap(old, nil) {
		return
	}
	ctx, cancel := context.WithTimeout(c.pool.ctx, probeTimeout)
	defer cancel()
	if old.route.Conn.Ping(ctx) != nil && c.pool.ctx.Err() == nil {
		old.route.Conn.Close()
	}
}

// nearestMember is a [remote.Target] for the member that answers soonest, or else the leader.
type nearestMember struct{ *Client }

func (n nearestMember) Try(ctx context.Context, attempt func(remote.Route) error) error {
	at := n.nearest.Load()
	if at == nil {
		at = n.findNearest(ctx)
		n.nearest.Store(at)
	}
	if at != nil {
		if err := attempt(at.route); !outOfReach(err) {
			n.reached(at)
			return err
		}
		n.nearest.CompareAndSwap(at, nil)
	}
	return n.Client.Try(ctx, attempt)
}

// findNearest prefers a member on this host to the one with the shortest round trip.
func (c *Client) findNearest(ctx context.Context) (nearest *contact) {
	members, _ := c.members(ctx) // With none, the leader is tried, which reports the cause.
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	contacts, trips := make([]*contact, len(members)), make([]time.Duration, len(members))
	var probing sync.WaitGroup
	for i, m := range members {
		probing.Go(func() {
			at, err := c.connect(ctx, m, len(members))
			if sent := time.Now(); err == nil && at.route.Conn.Ping(ctx) == nil {
				if contacts[i] = at; !onThisHost(at.route.Conn) {
					trips[i] = probeTimeout + time.Since(sent)
				}
			}
		})
	}
	probing.Wait()
	var shortest time.Duration
	for i, at := range contacts {
		if at != nil && (nearest == nil || trips[i] < shortest) {
			nearest, shortest = at, trips[i]
		}
	}
	return nearest
}

func onThisHost(conn *remote.Conn) bool {
	here, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	there, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return here == there
}
