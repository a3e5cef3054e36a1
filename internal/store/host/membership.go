package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/djinn/djinn/internal/store/admin"
)

// reviewSeat does whatever the member's place in its group calls for.
func (h *Host) reviewSeat(ctx context.Context, s *seat) {
	listings := h.listings()
	if s.provisional() {
		h.yield(ctx, s, listings)
		return
	}
	h.reportRivals(ctx, listings)
	s.upload.dropIfIdle()
	if s.member == nil {
		return
	}
	h.warn(ctx, "disk", s.member.DiskError())
	h.warn(ctx, "addresses", h.book.update(s.peers(), s.id, listings))
	var err error
	if !s.votes() || !s.member.HasLeader() {
		err = h.consultLeader(ctx, s, listings)
	}
	h.warn(ctx, "membership", err)
}

func (h *Host) warn(ctx context.Context, topic string, err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	h.tell(ctx, slog.LevelWarn, topic, text)
}

// consultLeader takes the next step for a member that has no vote or hears no
// leader: to be added, to be given its vote, or to learn that it was removed.
func (h *Host) consultLeader(ctx context.Context, s *seat, listings []admin.Listing) error {
	own := s.log.Identity()
	members, _ := admin.Choose(listings, own.ID.String())
	if len(members) == 0 || !members[0].Leader || members[0].ID == s.id || members[0].Epoch < own.Epoch {
		return nil
	}
	leader := members[0]
	status, err := call[admin.Status](ctx, h, leader, admin.MethodStatus, nil)
	if err != nil || !status.Available {
		return nil //nolint:nilerr // a leader that has just gone is no news
	}
	entry, belongs := status.Member(s.id)
	_, caughtUp := s.self()
	switch empty := len(s.peers()) == 0; {
	case !belongs && empty && status.Epoch == own.Epoch:
		_, err = call[struct{}](ctx, h, leader, admin.MethodAdd, admin.Subject{ID: s.id})
	case !belongs && empty:
		h.joining = own.ID.String()
		err = errors.Join(h.vacate(), h.discard())
	case !belongs:
		return h.retire()
	case caughtUp && entry.Role == admin.Joining:
		if _, err = call[struct{}](ctx, h, leader, admin.MethodPromote, admin.Subject{ID: s.id}); err == nil {
			h.config.Logger.Info("joined the store", "name", own.Name, "member", s.id)
		}
	}
	if err != nil {
		return fmt.Errorf("joining store %q: %w", own.Name, err)
	}
	return nil
}

// retire makes a spare of a member that its store no longer counts.
func (h *Host) retire() error {
	h.deferring = true
	if err := errors.Join(h.vacate(), h.setAside()); err != nil {
		return fmt.Errorf("leaving store %q: %w", h.name, err)
	}
	h.config.Logger.Info("removed from the store, so this server is a spare", "name", h.name, "old_data", h.config.Dir+previousSuffix)
	return nil
}
