package host

import (
	"context"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
)

func (m *localMember) backup(ctx context.Context, _ struct{}, send func([]byte) error) error {
	if err := secure.Allow(ctx, secure.Admin, "backup"); err != nil {
		return err
	}
	if err := m.log.Barrier(ctx); err != nil {
		return err
	}
	return m.log.Snapshot()(partWriter(send))
}

type partWriter func([]byte) error

func (send partWriter) Write(b []byte) (n int, err error) {
	for part := range slices.Chunk(b, admin.PartSize) {
		if err := send(part); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

func (m *localMember) checkRestorable(force bool) error {
	name := m.log.Identity().Name
	switch {
	case !m.alone():
		return fault.Invalidf("store %q has several members; remove all but one, restore, and add them again", name)
	case m.log.Written() && !force:
		return fault.Invalidf("store %q is in use, and a restore replaces all that it holds; --force allows that", name)
	}
	return nil
}

func (h *Host) restorePart(ctx context.Context, m *localMember, part admin.Part) (none admin.Status, err error) {
	if err := m.checkRestorable(part.Force); err != nil {
		return none, err
	}
	// The backup is read before the store is touched, so that a bad one disturbs nothing.
	backup, err := m.upload.add(part, maxBackupSize(h.config.Store.Limits.Bytes))
	if backup == nil {
		return none, err
	}
	if err := h.establish(ctx, m); err != nil {
		return none, err
	}
	return h.replaceMember(ctx, m, func(ctx context.Context) error {
		if err := m.checkRestorable(part.Force); err != nil {
			return err
		}
		return h.replace(ctx, m, func() (*storeContents, error) { return backup, nil })
	})
}

// recover makes m the only member of its store, with all that its log holds.
func (h *Host) recover(ctx context.Context, m *localMember) error {
	switch {
	case m.raft == nil || m.raft.HasLeader():
		return fault.Invalidf("%s hears the store's leader, so the store needs no recovery", h.hostname)
	case !m.votes():
		return fault.Invalidf("%s has not finished joining, and may lack data; name another member", h.hostname)
	}
	return h.replace(ctx, m, func() (*storeContents, error) { return raftlog.Salvage(machine.NewMachine(), h.config.Dir) })
}

// replaceMember runs work, which puts another member in place of m, and describes that one.
func (h *Host) replaceMember(ctx context.Context, m *localMember, work func(context.Context) error) (status admin.Status, err error) {
	err = h.do(ctx, func(ctx context.Context) error {
		if h.current.Load() != m || m.retirement.Load() != nil {
			return raftlog.ErrNotLeader
		}
		if err := work(ctx); err != nil {
			return err
		}
		status = h.status(ctx, h.current.Load())
		return nil
	})
	return status, err
}
