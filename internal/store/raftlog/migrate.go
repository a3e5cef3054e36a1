package raftlog

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
)

const (
	// copyBatch is how many bytes of the log a migration copies with one sync.
	copyBatch = 4 << 20
	// maxMigrationPause bounds the pause after a migration has failed, as it does on a disk without room for the copy.
	maxMigrationPause = 10 * time.Minute
)

// migrateLog moves the log out of bbolt once the store has version 2. Until then the first release can open it.
func (m *Member[R]) migrateLog(ctx context.Context) {
	for m.Version() < wire.Version2 {
		if wake.After(ctx, versionReview) != nil {
			return
		}
	}
	warned := false
	for range backoff.Attempts(ctx, snapshotRetry, maxMigrationPause) {
		err := m.disk.migrate()
		if err == nil {
			return
		}
		if !warned {
			warned = true
			m.logger.Warn("the store's log stays in its older and slower format until it can be copied", "error", err)
		}
	}
}

// migrate copies the log and the vote into a draft, whose renaming is the one step that
// counts. A kill or a failure before it leaves the old file in use, and after it the new ones.
func (d *disk) migrate() error {
	if err := d.raiseFormat(wire.Version2); err != nil {
		return err
	}
	if err := d.replaceBolt(); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(d.dir, boltFile)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (d *disk) replaceBolt() error {
	d.swapping.Lock()
	defer d.swapping.Unlock()
	if d.files.segments != nil {
		return nil
	}
	path := filepath.Join(d.dir, logDir)
	err := copyLog(path+draftSuffix, d.files)
	if err == nil {
		err = os.Rename(path+draftSuffix, path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(path+draftSuffix))
	}
	old := d.files
	if !d.insist(func() error {
		files, err := openForWriting(d.dir)
		if err == nil {
			d.files = files
		}
		return d.note(err)
	}) {
		return raft.ErrRaftShutdown
	}
	return old.Close()
}

func copyLog(path string, from logFiles) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := createSegments(path); err != nil {
		return err
	}
	to, err := openSegments(path, false)
	if err != nil {
		return err
	}
	return errors.Join(copyVote(to.vote, from.vote), copyEntries(to.entries, from.entries), to.Close())
}

func copyVote(to, from raft.StableStore) error {
	for _, key := range voteKeys {
		value, err := from.Get(key)
		if err == nil {
			err = to.Set(key, value)
		}
		if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return err
		}
	}
	return nil
}

// copyEntries copies those that lead up to the last without a gap. A snapshot covers any others.
func copyEntries(to, from raft.LogStore) error {
	last, err := from.LastIndex()
	if err != nil {
		return err
	}
	first := last + 1
	for first > 1 && !errors.Is(from.GetLog(first-1, new(raft.Log)), raft.ErrLogNotFound) {
		first--
	}
	var batch []*raft.Log
	for index, size := first, 0; index <= last; index++ {
		l := new(raft.Log)
		if err := from.GetLog(index, l); err != nil {
			return err
		}
		batch = append(batch, l)
		if size += len(l.Data); size >= copyBatch || index == last {
			if err := to.StoreLogs(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return nil
}
