package host

import (
	"context"
	"errors"
	"os"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
)

// The directories beside the store's own.
const (
	// nextSuffix marks a whole store that is about to take the directory's place.
	nextSuffix = ".next"
	// previousSuffix marks the last one that was replaced or left. Nothing reads it.
	previousSuffix = ".previous"
	// unusedSuffix marks one that is being deleted.
	unusedSuffix = ".unused"
)

// replace stops m, and starts a lone member in a new epoch with the given
// contents. Its ID is new, so that no former member can reach it. If the
// new directory cannot be made, the old member starts again.
func (h *Host) replace(ctx context.Context, m *localMember, contents func() (*storeContents, error)) error {
	h.neverCreate = true
	alone := m.alone()
	// The log stops first, so that it grants no token past the new epoch's start.
	if err := h.stopMember(); err != nil {
		return err
	}
	seed, err := contents()
	if err == nil {
		state := seed.Machine().(*machine.Machine)
		held, now := state.HeldLocks(), network.From(ctx).WallClock()
		if alone { // Then m knows every holder, and a backup's are long gone.
			held = append(m.machine.HeldLocks(), state.BookingsUnknownTo(m.machine, now)...)
		}
		seed.Reseed(m.log.Successor(now))
		state.Delay(held)
	}
	if h.config.Dir == "" {
		if err != nil {
			return err
		}
		return h.startInMemory(ctx, seed)
	}
	if err == nil {
		err = raftlog.Create(h.config.Dir+nextSuffix, seed)
	}
	if err == nil {
		err = h.setAside()
	}
	if err = errors.Join(err, h.finishReplacement()); !raftlog.Exists(h.config.Dir) {
		return err
	}
	return errors.Join(err, h.startOnDisk(ctx))
}

// finishReplacement completes a replacement that got as far as setting the old
// directory aside, and otherwise undoes it.
func (h *Host) finishReplacement() error {
	dir := h.config.Dir
	switch {
	case dir == "" || !raftlog.Exists(dir+nextSuffix):
		return nil
	case raftlog.Exists(dir):
		return remove(dir + nextSuffix)
	}
	return raftlog.Rename(dir+nextSuffix, dir)
}

func (h *Host) setAside() error {
	previous := h.config.Dir + previousSuffix
	if err := os.RemoveAll(previous); err != nil {
		return err
	}
	return raftlog.Rename(h.config.Dir, previous)
}

// discard deletes a directory that never held a write.
func (h *Host) discard() error {
	if h.config.Dir == "" {
		return nil
	}
	return remove(h.config.Dir)
}

// remove deletes dir so that a crash cannot leave half of it under its name.
func remove(dir string) error {
	unused := dir + unusedSuffix
	if err := errors.Join(os.RemoveAll(unused), raftlog.Rename(dir, unused)); err != nil {
		return err
	}
	return os.RemoveAll(unused)
}
