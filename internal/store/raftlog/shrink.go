package raftlog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
)

const (
	// spareFileSize is what the log's file may exceed its needs by. bbolt grows it 16 MiB at a time.
	spareFileSize = 24 << 20
	// copyBatch is how many bytes of the log are copied in one transaction.
	copyBatch = 8 << 20
)

// shrink rewrites the log's file if it is far larger than needed. bbolt reuses
// the pages of deleted entries, but never gives them back.
func (d *disk) shrink(needed int64) error {
	path := filepath.Join(d.dir, logFile)
	if err := os.Remove(path + draftSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if info, err := os.Stat(path); err != nil || info.Size() <= spareFileSize+4*needed {
		return err
	}
	d.swapping.Lock()
	defer d.swapping.Unlock()
	err := d.store.Close()
	if err == nil {
		err = copyLog(path+draftSuffix, path)
	}
	if err == nil {
		err = Rename(path+draftSuffix, path)
	}
	if err != nil {
		_ = os.Remove(path + draftSuffix) // or else the next call does
	}
	for { // Raft cannot go on without its log.
		reopened, failure := openDisk(d.dir)
		if d.note(failure) == nil {
			d.store = reopened.store
			return err
		}
		select {
		case <-time.After(diskRetry):
		case <-d.closing:
			return failure
		}
	}
}

func copyLog(to, from string) error {
	source, err := bbolt.Open(from, 0o600, &bbolt.Options{Timeout: lockWait, ReadOnly: true})
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := bbolt.Open(to, 0o600, &bbolt.Options{Timeout: lockWait})
	if err != nil {
		return err
	}
	return errors.Join(bbolt.Compact(copied, source, copyBatch), copied.Close())
}
