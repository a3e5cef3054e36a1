package raftlog

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/internal/store/wire"
)

// createOld makes a directory as the first release leaves it, with a vote and these commands in its log.
func createOld(t *testing.T, commands ...string) (dir string) {
	old := &state[int]{machine: new(notebook), header: header{Identity: testIdentity}}
	old.upgrade(wire.Version1)
	dir = filepath.Join(t.TempDir(), "store")
	must(t, Create(dir, &Contents[int]{old}))
	d, err := openDisk(dir)
	must(t, err)
	for i, command := range commands {
		must(t, d.StoreLog(&raft.Log{Index: uint64(i + 2), Term: 7, Data: (&logEntry{commands: []string{command}}).encode(7)}))
	}
	must(t, errors.Join(d.SetUint64(termKey, 7), d.SetUint64(voteKeys[1], 7), d.Set(voteKeys[2], []byte("candidate")), d.Close()))
	return dir
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func beforeEachSync(t *testing.T, do func() error) (stop func()) {
	original := statedir.Sync
	statedir.Sync = func(*os.File) error { return do() }
	stop = func() { statedir.Sync = original }
	t.Cleanup(stop)
	return stop
}

// wantMigrated opens dir, and wants its vote, the lines, and in the end only the new layout.
func wantMigrated(t *testing.T, dir string, lines ...string) {
	t.Helper()
	files, err := openLogFiles(dir, true)
	must(t, err)
	term, _ := files.vote.GetUint64(termKey)
	voteTerm, _ := files.vote.GetUint64(voteKeys[1])
	candidate, _ := files.vote.Get(voteKeys[2])
	must(t, files.Close())
	if term != 7 || voteTerm != 7 || string(candidate) != "candidate" {
		t.Errorf("it has term %d, and voted for %q in term %d", term, candidate, voteTerm)
	}
	for _, line := range []string{"after", "and after"} {
		m, book := mustOpen(t, dir)
		wantLines(t, book, lines...)
		time.Sleep(time.Second)
		propose(t, m.Log, line)
		lines = append(lines, line)
		must(t, m.Close())
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "log*")); len(left) != 1 || !exists(dir, logDir) {
		t.Errorf("the directory has %v", left)
	}
}

func TestTheMigrationSurvivesAKillAtEachStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := createOld(t, "first", megabyte, megabyte, megabyte, megabyte, "last")
		d, err := openDisk(dir)
		must(t, err)
		var killed []string
		kill := func() error {
			killed = append(killed, filepath.Join(t.TempDir(), "store"))
			return os.CopyFS(killed[len(killed)-1], os.DirFS(dir))
		}
		stop := beforeEachSync(t, kill)
		must(t, errors.Join(d.migrate(), kill(), d.Close()))
		stop()

		beforeEachSync(t, func() error { return nil })
		type layout struct{ old, draft, migrated bool }
		var steps []layout
		for _, dir := range killed {
			step := layout{exists(dir, boltFile), exists(dir, logDir+draftSuffix), exists(dir, logDir)}
			if saved, _ := readManifest(dir); saved.Format < wire.Version2 && step != (layout{old: true}) {
				t.Errorf("the first release would open a directory with %+v", step)
			}
			steps = append(steps, step)
			wantMigrated(t, dir, "first", "last")
		}
		if want := []layout{{old: true}, {old: true, draft: true}, {old: true, migrated: true}, {migrated: true}}; !slices.Equal(slices.Compact(steps), want) {
			t.Errorf("the kills came at %+v", steps)
		}
	})
}

func TestAMigrationThatFailsAtAnyStepLeavesALogThatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for step, failed := 0, true; failed; step++ {
			dir := createOld(t, "first")
			d, err := openDisk(dir)
			must(t, err)
			syncs := 0
			stop := beforeEachSync(t, func() error {
				if syncs++; syncs == step+1 {
					return syscall.ENOSPC
				}
				return nil
			})
			if err := d.migrate(); err != nil && exists(dir, logDir+draftSuffix) {
				t.Errorf("%v at step %d left a draft", err, step)
			}
			failed = syncs > step
			stop()
			must(t, d.StoreLog(&raft.Log{Index: 3, Term: 7, Data: (&logEntry{commands: []string{"second"}}).encode(7)}))
			must(t, d.Close())
			wantMigrated(t, dir, "first", "second")
		}
	})
}

func TestTheMigrationLeavesOutEntriesBeforeAGap(t *testing.T) {
	from, to := raft.NewInmemStore(), raft.NewInmemStore()
	must(t, from.StoreLogs([]*raft.Log{{Index: 2}, {Index: 3}, {Index: 9}, {Index: 10}}))
	must(t, copyEntries(to, from))
	first, _ := to.FirstIndex()
	if last, _ := to.LastIndex(); first != 9 || last != 10 {
		t.Errorf("it copied entries %d to %d", first, last)
	}
}

func TestAMemberKeepsTheFirstLayoutUntilItsStoreHasVersion2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "store")
		must(t, CreateJoiner(dir, testIdentity))
		mustOpen(t, dir)
		time.Sleep(time.Minute)
		if saved, _ := readManifest(dir); saved.Format != wire.Version1 || exists(dir, logDir) {
			t.Errorf("it has format %d, and the first release could not open it", saved.Format)
		}
	})
}

func TestDamageToTheFirstLayoutIsRefusedAndLeftAlone(t *testing.T) {
	pages := 2 * os.Getpagesize()
	for name, spoil := range map[string]func([]byte) []byte{
		"empty":         func([]byte) []byte { return nil },
		"truncated":     func(b []byte) []byte { return b[:pages] },
		"zeroed pages":  func(b []byte) []byte { clear(b[pages:]); return b },
		"flipped entry": func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("precious"), []byte("precioux")) },
	} {
		dir := createOld(t, "precious")
		path := filepath.Join(dir, boltFile)
		must(t, os.WriteFile(path, spoil([]byte(contents(t, dir)[path])), 0o600))
		before := contents(t, dir)
		if _, _, err := open(t.Context(), dir); !errors.Is(err, ErrDamaged) || !maps.Equal(before, contents(t, dir)) {
			t.Errorf("%s: Open gave %v, or changed the directory", name, err)
		}
	}
}
