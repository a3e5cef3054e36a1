package host

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// listenTime is how long a server that has just started looks for a later
	// epoch of its store before it serves. Opening the store takes place meanwhile.
	listenTime = 250 * time.Millisecond
	// predecessorPatience is how long it then waits for an earlier epoch to stop.
	predecessorPatience = 2 * time.Second
	predecessorPoll     = 20 * time.Millisecond
)

// admit guards what m offers to clients. It holds calls while m listens, and refuses them once m is superseded.
func (m *localMember) admit(ctx context.Context, _ string) error {
	if !wake.IsClosed(m.listened) {
		if err := wake.On(ctx, m.listened); err != nil {
			return err
		}
	}
	if m.interrupted.Load() {
		return raftlog.ErrNotLeader
	}
	if r := m.retirement.Load(); r != nil {
		return fault.Errorf(raftlog.ErrNotLeader, "the store on %s has given way to the one on %s", m.hostname, r.SuccessorHost)
	}
	return nil
}

// watchEpochs stops m as soon as lookup shows that its epoch is over. It has a
// goroutine of its own, since the host's may be waiting for another server.
func (h *Host) watchEpochs(ctx context.Context, m *localMember, started time.Time) {
	if !wake.IsClosed(m.listened) {
		h.listen(ctx, m, started)
		m.noteRivals(h.listings())
		m.interrupted.Store(ctx.Err() != nil)
		close(m.listened)
	}
	for m.retirement.Load() == nil && ctx.Err() == nil {
		members, retired := h.stores.Changed(), h.retirees.Changed()
		listings := h.listings()
		if m.noteRivals(listings); h.checkEpoch(ctx, m, listings) {
			return
		}
		select {
		case <-members:
		case <-retired:
		case <-time.After(reviewEvery):
		case <-ctx.Done():
		}
	}
}

// listen returns once m has had its chance to hear of a later epoch, and any earlier one has stopped.
func (h *Host) listen(ctx context.Context, m *localMember, started time.Time) {
	if wake.After(ctx, time.Until(started.Add(listenTime))) != nil {
		return
	}
	// The cache may lag on a busy machine, so the registrars are asked.
	items, _ := h.config.Client.Lookup(ctx, lookup.Type(memberitem.Type)) // With none in reach, there is nothing to hear.
	listings := slices.Concat(memberitem.Listings(items), h.listings())
	if h.checkEpoch(ctx, m, listings) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, predecessorPatience)
	defer cancel()
	own := m.describe()
	for _, l := range listings {
		for own.Supersedes(l.Member) && l.Leader && wake.After(ctx, predecessorPoll) == nil {
			if status, err := call[admin.Status](ctx, h, l, admin.MethodStatus, nil); err != nil || !status.Available {
				break
			}
		}
	}
}

// checkEpoch stops m, and reports true, if listings show a later epoch of its
// store, or if another member of its own epoch has been retired.
func (h *Host) checkEpoch(ctx context.Context, m *localMember, listings []memberitem.Listing) bool {
	own := m.describe()
	if own.Provisional || !slices.ContainsFunc(m.peers(), m.is) { // It has nothing to serve.
		return false
	}
	var checks sync.WaitGroup
	check := func(l memberitem.Listing, r memberitem.Retirement) {
		checks.Go(func() {
			if h.believes(ctx, m, l) && m.retirement.CompareAndSwap(nil, &r) {
				h.review.Notify()
			}
		})
	}
	for _, l := range listings {
		if l.Supersedes(own) {
			check(l, memberitem.Retirement{Successor: l.Store, SuccessorEpoch: l.Epoch, SuccessorHost: l.Host})
		}
	}
	for _, l := range memberitem.Listings(h.retirees.Lookup(lookup.Template{})) {
		if l.Store == own.Store && l.Epoch == own.Epoch {
			check(l, l.Retirement())
		}
	}
	checks.Wait()
	return m.retirement.Load() != nil
}

// believes reports whether l is reason enough to stop m for good. In a group with
// a key, a server must confirm it, since a registrar without the ACL lists anything.
// So must it for a store in memory, whose own last run has its ID and may seem later.
func (h *Host) believes(ctx context.Context, m *localMember, l memberitem.Listing) bool {
	if secure.From(ctx) == nil && m.raft != nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	route, err := h.routeToServer(ctx, l)
	if err != nil {
		return false
	}
	status, err := remote.Call[admin.Status](ctx, route, admin.MethodStatus, nil)
	return err == nil && status.ID == l.Store && status.Epoch == l.Epoch && !status.Provisional
}

// routeToServer connects to l, unless it is not certified as a server.
func (h *Host) routeToServer(ctx context.Context, l memberitem.Listing) (remote.Route, error) {
	route, err := h.config.Client.Route(ctx, l.Item)
	if err != nil {
		return route, err
	}
	if name, server := route.Conn.Identity(); !server {
		return route, fault.Errorf(fault.ErrDenied, "%q is not certified as a server", name)
	}
	return route, nil
}

// reportConflicts logs the stores and epochs that run beside the one of this server's name.
func (h *Host) reportConflicts(ctx context.Context, listings []memberitem.Listing) {
	text := ""
	// An earlier epoch usually stops by itself at once, and an item may be all that is left of it.
	live := slices.DeleteFunc(slices.Clone(listings), func(l memberitem.Listing) bool {
		superseded := slices.ContainsFunc(listings, func(later memberitem.Listing) bool { return later.Supersedes(l.Member) })
		return superseded && (!h.outstayed(l) || !h.answers(ctx, l))
	})
	for _, p := range admin.Problems(h.name, live, memberitem.Listings(h.retirees.Lookup(lookup.Template{}))) {
		text += p.String() + ". "
	}
	h.logOnce(ctx, slog.LevelError, "conflict", strings.TrimSuffix(text, ". "))
}

// outstayed reports whether a leader of an earlier epoch has been seen for longer than it takes to stop.
func (h *Host) outstayed(l memberitem.Listing) bool {
	if l.Leader && h.straggler.id != l.ID {
		h.straggler.id, h.straggler.since = l.ID, time.Now()
	}
	return l.Leader && time.Since(h.straggler.since) > predecessorPatience
}
