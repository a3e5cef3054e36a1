package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
)

const (
	// probeSize is the room that a disk must have to count as taking writes.
	probeSize = 256 << 10
	// probeSuffix marks the file with which that is tried.
	probeSuffix = ".probe"
	// reopenEvery is the pause between attempts to start a store whose disk was full.
	reopenEvery = 2 * time.Second
)

// A diskProbe finds out whether a disk is full. The log's last write does not
// tell, since small ones fit in the room that it has and an idle store makes none.
type diskProbe struct {
	path string

	mu    sync.Mutex
	tried time.Time
	err   error
}

// check tries the disk, unless it has just done so. The file is never synced, so it causes no wear.
func (p *diskProbe) check() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.tried) >= reviewEvery {
		p.tried, p.err = time.Now(), nil
		// A file system that compresses would find room for zeros.
		filling := make([]byte, probeSize)
		_, _ = rand.Read(filling) // It never fails.
		if err := os.WriteFile(p.path, filling, 0o600); err != nil {
			p.err = fmt.Errorf("%w: %w", raftlog.ErrStorage, errors.Unwrap(err))
		}
		_ = os.Remove(p.path) // The next probe replaces one that stays.
	}
	return p.err
}

// lacksRoom reports whether err may be due to a full disk. Libraries flatten some errors, so the disk is asked too.
func (h *Host) lacksRoom(err error) bool {
	switch {
	case errors.Is(err, raftlog.ErrStorage), fault.IsDiskFull(err):
		return true
	case h.config.Dir == "", errors.Is(err, os.ErrPermission), errors.Is(err, fault.ErrInvalid),
		errors.Is(err, raftlog.ErrDamaged), errors.Is(err, raftlog.ErrNewer), errors.Is(err, raftlog.ErrInUse):
		return false
	}
	return h.disk.check() != nil
}

// stall leaves the server running without its store, to try again later.
func (h *Host) stall(ctx context.Context, cause error) {
	h.stalled, h.stalledAt = cause, time.Now()
	if store, _, err := raftlog.Describe(h.config.Dir); err == nil {
		h.name, h.lastStore = store.Name, store.ID
	}
	h.logOnce(ctx, slog.LevelError, "stalled", "the server runs without its store, which starts once its disk has room: "+cause.Error())
}

// reopen starts a stalled store if it now can.
func (h *Host) reopen(ctx context.Context) {
	if time.Since(h.stalledAt) < reopenEvery || h.disk.check() != nil {
		return
	}
	h.stalled, h.started = nil, time.Now()
	if err := h.begin(ctx); err != nil {
		h.stall(ctx, err)
	}
}

// reviewDisk logs a disk that refuses writes. Once it has room, an empty entry shows the log as much.
func (h *Host) reviewDisk(ctx context.Context, m *localMember) {
	err := m.raft.DiskError()
	if h.warn(ctx, "disk", err); err != nil && h.disk.check() == nil {
		m.log.Submit("", func(machine.Result, error) {})
	}
}
