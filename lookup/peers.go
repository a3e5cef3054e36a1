package lookup

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/merge"
	"github.com/djinn/djinn/internal/lookup/peer"
	"github.com/djinn/djinn/remote"
)

// SyncAlone lets a cache count as synced, and empty, when it has asked for peers and nobody
// is there. It suits a program that looks before it registers, and may be the first to start.
func SyncAlone() CacheOption { return func(c *Cache) { c.alone = true } }

// standBy has the client answer for its items whenever no registrar is in reach, from now on.
func (c *Client) standBy() {
	if c.peers.Off != "" {
		return
	}
	c.standing.Do(func() {
		// It fails only once the client is closed.
		_ = c.spawn(func() { peer.Standby{Network: c.peers, Joiner: c.joiner, Links: c.currentLinks}.Run(c.ctx) })
	})
}

// awaitOffered waits until r can be found at this node, or until a registrar is in reach or it is too late.
func (r *Registration) awaitOffered(ctx context.Context, deadline time.Time) bool {
	c := r.client
	if found, _ := c.finder.Current(); len(found) > 0 || c.peers.Off != "" || !c.peers.Needed(ctx) {
		return false
	}
	// A node that has been running may just have lost its registrar.
	ctx, cancel := context.WithTimeout(ctx, max(time.Until(deadline), min(c.config.Timeout, time.Second)))
	defer cancel()
	if !r.joined.AwaitMirror(ctx) {
		return false
	}
	// The readers of a registrar ask no peers, so one that is merely slow must have the item first.
	o := c.peers.AwaitAttempts(ctx)
	// A node with the wrong key should hear of that, and not start a group of one.
	return !o.InReach && !o.Denied && !errors.Is(ctx.Err(), context.Canceled)
}

// searchPeers asks the peers, if no registrar is in reach. It returns early if one appears.
func (c *Client) searchPeers(ctx context.Context, search *catalog.Search, deadline time.Time) (merged *answer, status peer.Status) {
	if registrars, _ := c.finder.Current(); len(registrars) > 0 || !c.peers.Serves(&search.Query) || c.ctx.Err() != nil {
		return nil, status
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	if !c.peers.Needed(ctx) {
		return nil, status
	}
	var mu sync.Mutex
	var outcomes []outcome[answer]
	var refusal error // of a peer that is too old, without whose items the answer would be short
	unsent, matched := 0, false
	hasMatch := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return matched
	}
	enough := func(status peer.Status) bool {
		// A registrar that refuses this host, or is slow to let it in, may hold what the peers lack.
		return status.Answered && (hasMatch() || !status.Denied && (status.Settled || !c.peers.Trying()))
	}
	status = c.peers.Gather(ctx, &search.Query, func(ctx context.Context, p peer.Peer) error {
		found, err := searchAt(ctx, p.Route(), search, func() {})
		if catalog.LacksOperator(err) {
			mu.Lock()
			defer mu.Unlock()
			refusal = catalog.ExplainRefusal(err, "a peer on "+strconv.Quote(p.Host))
			cancel()
		}
		if err != nil {
			return err
		}
		sent := len(found.Records)
		found.Records = slices.DeleteFunc(found.Records, func(r catalog.Record) bool { return !p.MayHold(&r.Item) || !search.Query.Matches(&r.Item) })
		mu.Lock()
		defer mu.Unlock()
		// Unlike registrars, peers hold different items, so what each left out adds up.
		unsent += max(found.Total-sent, 0)
		matched = matched || unsent+len(found.Records) > 0
		outcomes = append(outcomes, outcome[answer]{value: answer{Records: found.Records}})
		return nil
	}, hasMatch, enough)
	if refusal != nil {
		return nil, peer.Status{Failure: refusal}
	}
	if !enough(status) {
		return nil, status
	}
	all, _ := mergeAnswers(outcomes) // none has failed
	all.Total += unsent
	return &all, status
}

// judgeShortfall keeps an answer from passing for complete when peers that were heard are not in it. One that
// stays silent, as behind a firewall, must not hide the matches of the others, so that is only a warning.
func (c *Client) judgeShortfall(found *answer, status peer.Status) error {
	shortfall := status.Shortfall()
	if status.Missing > 0 && (status.Arriving || found.Total+len(found.Records) == 0) {
		return fault.Errorf(ErrNoRegistrar, "no registrar in reach, and %s", shortfall)
	}
	if shortfall != "" {
		c.Logger().Warn("a lookup may lack items", "reason", shortfall)
	}
	return nil
}

// unanswered adds to the error for a missing registrar what became of peers.
func (c *Client) unanswered(err error, q *catalog.Query, status peer.Status) error {
	if errors.Is(status.Failure, peer.ErrCrowded) {
		return peer.ErrCrowded
	}
	if !errors.Is(err, ErrNoRegistrar) || !peer.MayMatch(q) {
		return err
	}
	return c.peers.Unanswered(err, status)
}

// followPeers feeds the cache from peers whenever no registrar is in reach.
func (c *Cache) followPeers() {
	silent := 0 // the peers that have been warned of
	peer.Search{
		Network: c.client.peers, Query: &c.query, Visit: c.followPeer,
		Report: func(status peer.Status) {
			c.update(func(time.Duration) {
				if errors.Is(status.Failure, peer.ErrCrowded) && !errors.Is(c.peers.Failure, peer.ErrCrowded) {
					c.client.Logger().Warn("a watch is not up to date", "err", status.Failure)
				}
				if status.Settled && status.Answered && !status.Arriving && status.Missing > silent {
					c.client.Logger().Warn("a watch may lack items", "reason", status.Shortfall())
					silent = status.Missing
				}
				c.peers, silent = status, min(silent, status.Missing)
			})
		},
	}.Follow(c.ctx)
}

// peersSuffice reports whether the view is up to date without a registrar.
func (c *Cache) peersSuffice() bool {
	status := c.peers
	// What a registrar that refuses this host or a silent peer holds may be the only match.
	doubtful := status.Denied || status.Missing > 0 && !c.alone
	if !status.Settled || errors.Is(status.Failure, peer.ErrCrowded) || doubtful && !c.filled && c.view.Len() == 0 {
		return false
	}
	return (status.Answered || c.alone && (c.fresh || !c.filled)) && !c.view.Remembers()
}

// refusedByPeer ends a cache that has never worked. No other peer has that one's items.
func (c *Cache) refusedByPeer(err error) {
	c.mu.RLock()
	filled := c.filled
	c.mu.RUnlock()
	if filled {
		c.client.Logger().Warn("a watch lacks the items of a peer", "err", err)
	} else {
		c.cancel(err)
	}
}

var errLapsed = fault.Errorf(remote.ErrUnreachable, "it was silent for longer than a lease")

// followPeer follows one peer until it stops answering for its items.
func (c *Cache) followPeer(ctx context.Context, p peer.Peer, answered func()) error {
	c.client.trackRoute(p.Conn)
	var source *merge.Source
	c.update(func(time.Duration) { source = c.view.ConnectPeer(p.Run) })
	defer c.update(func(now time.Duration) { c.view.Disconnect(source, now) })
	trust := func(item *catalog.Item) bool { return p.MayHold(item) && c.query.Matches(item) }
	for update, err := range remote.Stream[catalog.Update](ctx, p.Route(), catalog.MethodWatch, catalog.WatchRequest{Query: c.query}) {
		if catalog.LacksOperator(err) {
			c.refusedByPeer(catalog.ExplainRefusal(err, "a peer on "+strconv.Quote(p.Host)))
			return nil
		}
		if err != nil || update.Last {
			return err
		}
		states, err := c.decode(update, trust)
		if err != nil {
			return err
		}
		inTime := false
		c.update(func(now time.Duration) {
			if inTime = c.view.Heard(source, now); inTime {
				c.apply(source, update, states, now)
			}
		})
		if !inTime {
			return errLapsed
		}
		if update.Synced {
			answered()
		}
	}
	return nil
}
