package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
)

// uploadPatience is how long the parts of an unfinished restore are kept.
const uploadPatience = time.Minute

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

// An upload collects one backup. The first part of another replaces it.
type upload struct {
	mu      sync.Mutex
	id      uuid.UUID
	data    []byte
	touched time.Time
}

// add returns the whole backup when it is given the last part.
func (u *upload) add(part admin.Part) ([]byte, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if part.Offset == 0 {
		u.id, u.data = part.Upload, nil
	}
	if part.Upload != u.id || part.Offset != len(u.data) {
		return nil, fault.Invalidf("another restore has begun, or this one paused for over %v", uploadPatience)
	}
	if size := len(u.data) + len(part.Data); size > admin.MaxBackupSize {
		u.data = nil
		return nil, fault.Limit("backup size", size, admin.MaxBackupSize)
	}
	u.data, u.touched = append(u.data, part.Data...), time.Now()
	if !part.Last {
		return nil, nil
	}
	whole := u.data
	u.data = nil
	return whole, nil
}

func (u *upload) dropIfIdle() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.touched) > uploadPatience {
		u.data = nil
	}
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
	backup, err := m.upload.add(part)
	if err == nil && part.Offset == 0 {
		err = raftlog.CheckStart(part.Data)
	}
	if err != nil || !part.Last {
		return none, err
	}
	// A trial, so that a bad backup disturbs nothing.
	if _, err := h.reseed(ctx, m, backup); err != nil {
		return none, err
	}
	if err := h.establish(ctx, m); err != nil {
		return none, err
	}
	return h.replaceMember(ctx, m, func(ctx context.Context) error {
		if err := m.checkRestorable(part.Force); err != nil {
			return err
		}
		return h.replace(ctx, m, func() ([]byte, error) { return backup, nil })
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
	return h.replace(ctx, m, func() ([]byte, error) { return raftlog.Salvage(machine.NewMachine(), h.config.Dir) })
}

// replaceMember runs work, which puts another member in place of m, and describes that one.
func (h *Host) replaceMember(ctx context.Context, m *localMember, work func(context.Context) error) (status admin.Status, err error) {
	err = h.do(ctx, func(ctx context.Context) error {
		if h.current.Load() != m {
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

// reseed returns contents as the start of the epoch after that of m.
func (h *Host) reseed(ctx context.Context, m *localMember, contents []byte) ([]byte, error) {
	return raftlog.Reseed(machine.NewMachine(), contents, m.log.Successor(network.From(ctx).WallClock()))
}
