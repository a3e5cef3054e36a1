package raftlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/hashicorp/raft"
	bolterrors "go.etcd.io/bbolt/errors"
)

// inspect reads all of dir and changes nothing. It restores the snapshot into
// f, and gives visit each entry that follows.
func inspect[R any](dir string, f *fsm[R], visit func(*raft.Log)) (m manifest, err error) {
	if m, err = readManifest(dir); err != nil {
		return m, err
	}
	f.state.header.Identity = m.identity()
	switch err := readContents(dir, f, visit); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return m, fmt.Errorf("the store's directory %s %w", dir, ErrInUse)
	case err != nil:
		return m, damaged(dir, err)
	}
	return m, nil
}

func readContents[R any](dir string, f *fsm[R], visit func(*raft.Log)) (err error) {
	// bbolt maps its file and trusts it, so damage shows as a panic or a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s or %s is cut short or overwritten (%v)", voteFile, boltFile, p)
		}
	}()
	files, err := openLogFiles(dir, true)
	if err != nil {
		return err
	}
	defer files.Close()
	_, _ = files.vote.Get(termKey) // It panics at damage. A joiner has no term yet.
	covered, err := readSnapshot(dir, f)
	if err != nil {
		return err
	}
	last, err := files.end()
	if err != nil {
		return err
	}
	for index := covered + 1; index <= last; index++ {
		var l raft.Log
		if err := files.entries.GetLog(index, &l); err != nil {
			return fmt.Errorf("log entry %d: %w", index, err)
		}
		visit(&l)
	}
	return nil
}

// readSnapshot returns the last place in the log that the snapshot covers.
func readSnapshot[R any](dir string, f *fsm[R]) (covered uint64, err error) {
	entries, err := os.ReadDir(filepath.Join(dir, snapshotsDir))
	if err != nil {
		return 0, err
	}
	snapshots, err := openSnapshots(dir)
	if err != nil {
		return 0, err
	}
	list, err := snapshots.List()
	if err != nil {
		return 0, err
	}
	if len(list) == 0 {
		// List passes over a snapshot whose description is unreadable.
		for _, e := range entries {
			if e.IsDir() && filepath.Ext(e.Name()) != draftSuffix {
				return 0, fmt.Errorf("snapshot %s cannot be read", e.Name())
			}
		}
		return 0, nil
	}
	_, source, err := snapshots.Open(list[0].ID)
	if err == nil {
		err = f.Restore(source)
	}
	if err != nil {
		return 0, fmt.Errorf("snapshot %s: %w", list[0].ID, err)
	}
	return list[0].Index, nil
}
