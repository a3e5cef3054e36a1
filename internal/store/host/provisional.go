package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
)

// probeTime is how long a new store listens for another of its name before it takes a write.
const probeTime = time.Second

func (m *localMember) provisional() bool {
	return !wake.IsClosed(m.settled) && !m.log.Written() && m.alone()
}

// decide keeps a provisional store or gives it up, and reports false if the
// opposite was decided before.
func (m *localMember) decide(keep bool) bool {
	m.decided.Do(func() {
		if keep {
			close(m.settled)
		}
	})
	return wake.IsClosed(m.settled) == keep
}

// better returns a store that the provisional own must give way to: one of its
// name that is established, or has a lower ID.
func (h *Host) better(ctx context.Context, own memberitem.Member, listings []memberitem.Listing) (memberitem.Listing, bool) {
	for _, l := range listings {
		order := cmp.Or(slices.Compare(l.Store[:], own.Store[:]), cmp.Compare(l.Epoch, own.Epoch), slices.Compare(l.ID[:], own.ID[:]))
		if l.Name != own.Name || l.ID == own.ID || l.Provisional && order > 0 {
			continue
		}
		// Own's ID is that of its last run, or of a store in memory on a host of the same name.
		if l.Store != own.Store || h.answers(ctx, l) {
			return l, true
		}
	}
	return memberitem.Listing{}, false
}

// establish waits out the probe, and then makes a provisional store the lasting one.
func (h *Host) establish(ctx context.Context, m *localMember) error {
	if !m.provisional() {
		return nil
	}
	if wake.After(ctx, time.Until(m.opened.Add(probeTime))) != nil {
		return raftlog.ErrNotLeader
	}
	if _, outranked := h.better(ctx, m.describe(), h.listings()); outranked || !m.decide(true) {
		return fault.Errorf(raftlog.ErrNotLeader, "this store gives way to another of its name")
	}
	return nil
}

// yield gives up a provisional store if there is a better one.
func (h *Host) yield(ctx context.Context, m *localMember, listings []memberitem.Listing) {
	other, outranked := h.better(ctx, m.describe(), listings)
	if !outranked || !m.decide(false) {
		return
	}
	h.config.Logger.Info("another server keeps the store, so this one is a spare", "name", other.Name, "id", other.Store, "host", other.Host)
	if err := errors.Join(h.stopMember(), h.discard()); err != nil {
		h.config.Logger.Warn("dropping the unused store failed", "error", err)
	}
	h.reviewSpare(ctx)
}
