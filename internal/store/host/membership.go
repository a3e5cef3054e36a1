package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
)

// reviewMember does whatever the member's place in its group calls for.
func (h *Host) reviewMember(ctx context.Context, m *localMember) {
	listings := h.listings()
	if m.provisional() {
		h.yield(ctx, m, listings)
		return
	}
	h.reportConflicts(ctx, listings)
	m.upload.dropIfIdle(uploadPatience)
	if m.raft == nil {
		return
	}
	h.reviewDisk(ctx, m)
	h.warn(ctx, "addresses", h.book.update(m.peers(), m.id, listings))
	var err error
	if !m.votes() || !m.raft.HasLeader() {
		err = h.consultLeader(ctx, m, listings)
	}
	h.warn(ctx, "membership", err)
}

func (h *Host) warn(ctx context.Context, topic string, err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	h.logOnce(ctx, slog.LevelWarn, topic, text)
}

// consultLeader takes the next step for a member that has no vote or hears no
// leader: to be added, to be given its vote, or to learn that it was removed.
func (h *Host) consultLeader(ctx context.Context, m *localMember, listings []memberitem.Listing) error {
	own := m.log.Identity()
	members, _ := admin.Members(listings, own.ID.String())
	if len(members) == 0 || !members[0].Leader || members[0].ID == m.id || members[0].Epoch < own.Epoch {
		return nil
	}
	leader := members[0]
	status, err := call[admin.Status](ctx, h, leader, admin.MethodStatus, nil)
	if err != nil || !status.Available {
		return nil //nolint:nilerr // a leader that has just gone is no news
	}
	self, listed := status.Member(m.id)
	caughtUp := slices.ContainsFunc(m.peers(), m.is)
	switch empty := len(m.peers()) == 0; {
	case !listed && empty && status.Epoch == own.Epoch:
		_, err = call[struct{}](ctx, h, leader, admin.MethodAdd, admin.Subject{ID: m.id})
	case !listed && empty:
		h.joining = own.ID.String()
		err = errors.Join(h.stopMember(), h.discard())
	case !listed && (status.Epoch == own.Epoch || !caughtUp): // Otherwise watchEpochs retires it.
		return h.leave()
	case caughtUp && self.Role == admin.Joining:
		if _, err = call[struct{}](ctx, h, leader, admin.MethodPromote, admin.Subject{ID: m.id}); err == nil {
			h.config.Logger.Info("joined the store", "name", own.Name, "member", m.id)
		}
	}
	if err != nil {
		return fmt.Errorf("joining store %q: %w", own.Name, err)
	}
	return nil
}

// leave makes a spare of a member that its store no longer counts.
func (h *Host) leave() error {
	h.neverCreate = true
	if err := errors.Join(h.stopMember(), h.setAside()); err != nil {
		return fmt.Errorf("leaving store %q: %w", h.name, err)
	}
	h.config.Logger.Info("removed from the store, so this server is a spare", "name", h.name, "old_data", h.config.Dir+previousSuffix)
	return nil
}
