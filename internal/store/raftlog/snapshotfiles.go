package raftlog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// draftSuffix ends the name of a snapshot that is not yet whole.
const draftSuffix = ".tmp"

// snapshotFiles is Raft's file store, but it clears away the drafts that fail,
// which would keep a full disk full.
type snapshotFiles struct {
	*raft.FileSnapshotStore
	path string
}

func openSnapshots(dir string) (snapshotFiles, error) {
	store, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger())
	return snapshotFiles{store, filepath.Join(dir, snapshotsDir)}, err
}

func (s snapshotFiles) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, members, membersIndex, t)
	if err != nil {
		s.dropDrafts(fmt.Sprintf("%d-%d-", term, index))
		return nil, err
	}
	return tidySink{sink, s}, nil
}

// dropDrafts removes the drafts whose names have a prefix. What stays is only waste.
func (s snapshotFiles) dropDrafts(prefix string) {
	entries, _ := os.ReadDir(s.path)
	for _, e := range entries {
		if name := e.Name(); strings.HasPrefix(name, prefix) && strings.HasSuffix(name, draftSuffix) {
			// A sink that failed keeps its file open, and so its space.
			_ = os.Truncate(filepath.Join(s.path, name, "state.bin"), 0)
			_ = os.RemoveAll(filepath.Join(s.path, name))
		}
	}
}

type tidySink struct {
	raft.SnapshotSink
	files snapshotFiles
}

func (s tidySink) Close() error {
	defer s.files.dropDrafts(s.ID())
	return s.SnapshotSink.Close()
}

func (s tidySink) Cancel() error {
	defer s.files.dropDrafts(s.ID())
	return s.SnapshotSink.Cancel()
}
