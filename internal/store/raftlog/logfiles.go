package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/internal/store/wal"
)

// The keys under which Raft keeps its term and its vote.
var (
	termKey  = []byte("CurrentTerm")
	voteKeys = [][]byte{termKey, []byte("LastVoteTerm"), []byte("LastVoteCand")}
)

// logFiles are a member's entries and its vote, in either layout. bbolt's lock on the vote keeps other processes out.
type logFiles struct {
	entries raft.LogStore
	vote    *raftboltdb.BoltStore
	// segments is entries, or nil while those are in bbolt too.
	segments *wal.Log
}

func openBolt(path string, readOnly bool) (*raftboltdb.BoltStore, error) {
	options := &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType, ReadOnly: readOnly, PreLoadFreelist: true}
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options, MsgpackUseNewTimeFormat: true})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return store, nil
}

// openLogFiles opens those of a data directory. Once it has the later layout, the first one's file is only a leftover.
func openLogFiles(dir string, readOnly bool) (logFiles, error) {
	if _, err := os.Stat(filepath.Join(dir, logDir)); !errors.Is(err, fs.ErrNotExist) {
		return openSegments(filepath.Join(dir, logDir), readOnly)
	}
	store, err := openBolt(filepath.Join(dir, boltFile), readOnly)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("it has neither %s%c nor %s", logDir, filepath.Separator, boltFile)
	}
	return logFiles{entries: boltLog{store}, vote: store}, err
}

// openForWriting first syncs dir, where a kill may have left a migration's renaming unsynced.
func openForWriting(dir string) (logFiles, error) {
	if err := statedir.SyncDir(dir); err != nil {
		return logFiles{}, err
	}
	return openLogFiles(dir, false)
}

func openSegments(path string, readOnly bool) (logFiles, error) {
	vote, err := openBolt(filepath.Join(path, voteFile), readOnly)
	if err != nil {
		return logFiles{}, err
	}
	segments, err := wal.Open(path)
	if err == nil && !readOnly {
		if err = segments.StartWriting(); err != nil { // which syncs the vote's name too
			err = errors.Join(err, segments.Close())
		}
	}
	if err != nil {
		return logFiles{}, errors.Join(fmt.Errorf("%s: %w", logDir, err), vote.Close())
	}
	return logFiles{entries: segments, vote: vote, segments: segments}, nil
}

func createSegments(path string) error {
	if err := statedir.MkdirAll(path); err != nil {
		return err
	}
	return wal.Create(path)
}

// end is the last index that the log should hold.
func (f logFiles) end() (uint64, error) {
	last, err := f.entries.LastIndex()
	if f.segments != nil {
		last = max(last, f.segments.Reached())
	}
	return last, err
}

func (f logFiles) Close() (err error) {
	if f.segments != nil {
		err = f.segments.Close()
	}
	return errors.Join(err, f.vote.Close())
}
