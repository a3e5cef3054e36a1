package raftlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/internal/store/wire"
)

// The contents of a data directory.
const (
	manifestFile = "store.json"
	logDir       = "log"
	voteFile     = "vote.db" // in logDir
	boltFile     = "log.db"  // in place of logDir, until the store has version 2
	snapshotsDir = "snapshots"
)

// Why a data directory is refused. It is left as it was.
var (
	ErrDamaged = errors.New("is damaged")
	ErrNewer   = errors.New("cannot be opened")
	ErrInUse   = errors.New("is in use by another server")
)

// A manifest says whose directory it is. Only its format changes.
type manifest struct {
	Format uint32    `json:"format"`
	Member uuid.UUID `json:"member"`
	Name   string    `json:"name"`
	Store  uuid.UUID `json:"store"`
	Epoch  uint64    `json:"epoch"`
}

func (m manifest) identity() Identity { return Identity{Name: m.Name, ID: m.Store, Epoch: m.Epoch} }

func damaged(dir string, cause error) error {
	if errors.Is(cause, fs.ErrPermission) {
		return fmt.Errorf("the store's directory %s: %w", dir, cause)
	}
	return fmt.Errorf("the store's directory %s %w: %w; move it away, then restore a backup or join the cluster again",
		dir, ErrDamaged, cause)
}

// Exists reports whether dir holds anything, which Open will use or refuse.
func Exists(dir string) bool {
	entries, err := os.ReadDir(dir)
	return len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

func readManifest(dir string) (m manifest, err error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return m, damaged(dir, err)
	}
	// A newer format may give the other fields other types.
	err = json.Unmarshal(data, &m)
	switch {
	case m.Format > Format:
		return m, fmt.Errorf("the store's directory %s %w: it %s", dir, ErrNewer, newerFormat(m.Format))
	case err != nil:
		return m, damaged(dir, fmt.Errorf("%s: %w", manifestFile, err))
	case m.Format < 1 || m.Member == uuid.Nil:
		return m, damaged(dir, fmt.Errorf("%s lacks the format or the member", manifestFile))
	}
	return m, nil
}

// Create makes dir, all at once, for the only member of a store.
func Create[R any](dir string, contents *Contents[R]) error {
	s := contents.take()
	return create(dir, s.header.Identity, s.version.Load(), s.snapshot())
}

// CreateJoiner makes dir for a member that waits to be added to a store. It has
// the first format until its leader sends something newer.
func CreateJoiner(dir string, identity Identity) error {
	return create(dir, identity, wire.Version1, nil)
}

func create(dir string, identity Identity, format wire.Version, seed func(io.Writer) error) error {
	draft := dir + ".new"
	m := manifest{Format: format, Member: uuid.New(), Name: identity.Name, Store: identity.ID, Epoch: identity.Epoch}
	err := os.RemoveAll(draft)
	if err == nil {
		err = fill(draft, m, seed)
	}
	if err == nil {
		// An empty directory in the way is harmless, and any other fails the rename.
		_ = os.Remove(dir)
		err = Rename(draft, dir)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("creating the store's directory %s: %w", dir, err), os.RemoveAll(draft))
	}
	return nil
}

func fill(dir string, m manifest, seed func(io.Writer) error) error {
	if err := statedir.MkdirAll(filepath.Join(dir, snapshotsDir)); err != nil {
		return err
	}
	if m.Format >= wire.Version2 {
		if err := createSegments(filepath.Join(dir, logDir)); err != nil {
			return err
		}
	}
	files, err := openLogFiles(dir, false)
	if err != nil {
		return err
	}
	defer files.Close()
	if seed != nil {
		if err := writeSeed(dir, files.vote, m.Member, seed); err != nil {
			return err
		}
	}
	return m.write(dir)
}

// raiseFormat marks dir as holding data of a version, so that an older program refuses it.
func raiseFormat(dir string, version wire.Version) error {
	m, err := readManifest(dir)
	if version = min(version, Format); err != nil || m.Format >= version {
		return err
	}
	m.Format = version
	return m.write(dir)
}

// write replaces dir's manifest all at once.
func (m manifest) write(dir string) error {
	return statedir.ReplaceFile(filepath.Join(dir, manifestFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(m) })
}

// writeSeed stores seed as the snapshot of the log's first place, in its first term.
func writeSeed(dir string, vote raft.StableStore, member uuid.UUID, seed func(io.Writer) error) error {
	snapshots, err := openSnapshots(dir)
	if err != nil {
		return err
	}
	id := serverID(member)
	alone := raft.Configuration{Servers: []raft.Server{{ID: id, Address: raft.ServerAddress(id)}}}
	_, encoder := raft.NewInmemTransport(raft.ServerAddress(id))
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, alone, 1, encoder)
	if err != nil {
		return err
	}
	if err := seed(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return errors.Join(sink.Close(), vote.SetUint64(termKey, 1))
}

// Rename moves a data directory that is not open, durably.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return statedir.SyncDir(filepath.Dir(to))
}
