package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
)

const (
	// contestPause is how often locks are renewed while an older store has their store's name.
	contestPause = 250 * time.Millisecond
	// checkTimeout bounds such a renewal, and the search for a retired store's successor.
	checkTimeout = time.Second
)

// A standing is what lookup shows of the right of the store in use to grant anything.
type standing struct {
	// own is a member of its latest epoch.
	own memberitem.Listing
	// rival is a member of the oldest other store of its name, if there is one.
	rival *memberitem.Listing
}

// contested reports whether the store's locks must yield to those of another.
func (s *standing) contested() bool {
	return s != nil && s.rival != nil && s.rival.OlderThan(s.own.Member)
}

// superseded reports whether a later epoch has taken over from that of at.
func (c *Client) superseded(at *contact) bool {
	s := c.standing.Load()
	return s != nil && s.own.Supersedes(at.Member)
}

func (c *Client) noteStanding(all []memberitem.Listing) *standing {
	var s *standing
	if own, _ := memberitem.Choose(memberitem.Current(all), c.storeInUse().String()); len(own) > 0 {
		s = &standing{own: own[0]}
		if rivals := memberitem.Rivals(all, s.own.Member); len(rivals) > 0 {
			s.rival = &rivals[0]
		}
	}
	c.standing.Store(s)
	return s
}

func (c *Client) allHolds() []*Hold {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.holds))
}

// reviewHolds ends the holds that no longer count. It reports whether to do so again soon.
func (c *Client) reviewHolds(all []memberitem.Listing) (again bool) {
	// The standing is noted first, so that vet sees it for any hold that this misses.
	s, holds := c.noteStanding(all), c.allHolds()
	if s == nil && len(holds) > 0 {
		c.followRetirement(c.pool.ctx, all)
	}
	c.judge(c.pool.ctx, s, holds...)
	// With the store gone from lookup, word of its retirement may be on its way.
	return s.contested() || s == nil && len(holds) > 0
}

// vet judges a hold before its holder gets it, and reports whether an older store has granted the lock too.
func (c *Client) vet(ctx context.Context, h *Hold) (contested bool) {
	s := c.standing.Load()
	if s == nil { // The first answer has only just said which store is in use.
		if cache, err := c.pool.view(); err == nil {
			s = c.noteStanding(memberitem.Listings(cache.Lookup(lookup.Template{})))
		}
	}
	return c.judge(ctx, s, h) > 0
}

// judge ends the holds of earlier epochs, warns of a rival, and has the store say
// at once which locks it has given up to an older one. It returns how many those are.
func (c *Client) judge(ctx context.Context, s *standing, holds ...*Hold) (yielded int) {
	if s == nil {
		return 0
	}
	var locks []*Hold
	var leases []leasing.Lease
	for _, h := range holds {
		switch from := h.from; {
		case s.own.Supersedes(from.Member):
			h.lose(fault.Errorf(leasing.ErrUnknownLease, "store %q on %s has given way to a later epoch on %s", from.Name, from.Host, s.own.Host))
		case s.rival != nil:
			c.warnOf(s)
			if h.isLock.Load() && s.contested() {
				locks, leases = append(locks, h), append(leases, leasing.Lease{ID: h.ID(), Term: h.term})
			}
		}
	}
	if len(locks) == 0 {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	renewals, _ := c.Leases().Renew(ctx, leases...) // With no answer the lease's own deadline holds.
	for i, renewal := range renewals {
		if errors.Is(renewal.Err, leasing.ErrUnknownLease) {
			yielded++
			locks[i].lose(fault.Errorf(leasing.ErrUnknownLease, "an older store called %q, on %s, has granted the lock too; %s",
				s.own.Name, s.rival.Host, memberitem.ConflictRemedy(s.own.Member, s.rival.Member)))
		}
	}
	return yielded
}

// warnOf logs a rival once.
func (c *Client) warnOf(s *standing) {
	c.mu.Lock()
	news := c.warned != s.rival.Store
	c.warned = s.rival.Store
	c.mu.Unlock()
	if news {
		c.pool.lookup.Logger().Warn(memberitem.Conflict(s.own.Member, s.rival.Member) +
			", so what this program holds on " + s.own.Host + " may be granted there too; " + memberitem.ConflictRemedy(s.own.Member, s.rival.Member))
	}
}

// followRetirement moves on from a store that was retired in favour of the one that now has its name.
func (c *Client) followRetirement(ctx context.Context, all []memberitem.Listing) {
	inUse := c.inUse.Load()
	named, _ := memberitem.Choose(all, c.name)
	if inUse == nil || len(named) == 0 || slices.ContainsFunc(all, func(l memberitem.Listing) bool { return l.Store == *inUse }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	items, _ := c.pool.lookup.Lookup(ctx, lookup.Type(memberitem.RetiredType)) // It is asked again at the next attempt.
	for _, retired := range memberitem.Listings(items) {
		r := retired.Retirement()
		if retired.Store != *inUse || r.Successor == *inUse || r.Successor == uuid.Nil || !c.inUse.CompareAndSwap(inUse, &r.Successor) {
			continue
		}
		c.leader.Store(nil)
		c.pool.review.Notify()
		for _, h := range c.allHolds() {
			if h.from.Store != retired.Store {
				continue
			}
			h.lose(fault.Errorf(leasing.ErrUnknownLease, "store %q on %s was retired in favour of the one on %s", retired.Name, retired.Host, r.SuccessorHost))
		}
	}
}
