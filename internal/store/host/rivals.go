package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

const (
	// rivalTimeout is the most that a renewal waits for an older store to say who holds a lock.
	rivalTimeout = 500 * time.Millisecond
	// rivalQueries is how many such questions one renewal has in flight.
	rivalQueries = 16
)

// noteRivals keeps the older stores of m's name at hand for renew.
func (m *localMember) noteRivals(listings []memberitem.Listing) {
	own := m.describe()
	older := slices.DeleteFunc(memberitem.Rivals(listings, own), func(l memberitem.Listing) bool { return !l.OlderThan(own) })
	m.olderRivals.Store(&older)
}

// renew refuses the lease on a lock that an older store of the same name has
// granted too. The lease is left to run out, so that its holder has time to stop.
func (h *Host) renew(ctx context.Context, m *localMember, leases []leasing.Lease) ([]time.Duration, error) {
	if rivals := m.olderRivals.Load(); rivals != nil {
		for _, rival := range *rivals {
			h.blankGrantedBy(ctx, m, rival, leases)
		}
	}
	return m.service.Renew(ctx, leases)
}

// blankGrantedBy gives the zero ID, which no lease has, to those on locks that rival has granted.
func (h *Host) blankGrantedBy(ctx context.Context, m *localMember, rival memberitem.Listing, leases []leasing.Lease) {
	locks, timeout := map[int][]string{}, rivalTimeout
	for i, l := range leases {
		if names := m.machine.LocksOf(l.ID); names != nil {
			// A rival that has died must not cost a lease.
			if locks[i] = names; l.Term > 0 {
				timeout = min(timeout, l.Term/4)
			}
		}
	}
	if len(locks) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(h.config.Client.Context(ctx), timeout)
	defer cancel()
	route, err := h.routeToServer(ctx, rival)
	if err != nil {
		return
	}
	var queries sync.WaitGroup
	defer queries.Wait()
	slots := make(chan struct{}, rivalQueries)
	for i, names := range locks {
		slots <- struct{}{}
		queries.Go(func() {
			defer func() { <-slots }()
			for _, name := range names {
				query := wire.Query{Op: wire.Op{Kind: wire.Observe, Name: name}, Lagging: true}
				if reply, err := remote.Call[wire.Reply](ctx, route, wire.MethodQuery, &query); err == nil && reply.Number != 0 {
					leases[i].ID = leasing.ID{}
				}
			}
		})
	}
}
