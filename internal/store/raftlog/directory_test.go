package raftlog

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
)

func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

func TestALoneMemberLeadsAtOnceAndRemembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, start := createIn(t, t.TempDir()), time.Now()
		m, _ := mustOpen(t, dir)
		if waited := time.Since(start); waited != 0 || m.Written() {
			t.Errorf("Open waited %v for a timer; written = %v", waited, m.Written())
		}
		propose(t, m.Log, "a", "b")
		must(t, m.Close())
		again, book := mustOpen(t, dir)
		wantLines(t, book, "a", "b")
		if again.ID() != m.ID() || again.Identity() != testIdentity || !again.Written() {
			t.Errorf("reopened as %v of %+v", again.ID(), again.Identity())
		}
	})
}

func TestLeasesRunOnAcrossRestartsButNotBetweenThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := createIn(t, t.TempDir())
		m, book := mustOpen(t, dir)
		propose(t, m.Log, "lease 3s")
		var up time.Duration
		for ; book.read().Expired == 0 && up < time.Minute; up += 600 * time.Millisecond {
			must(t, m.Close())
			time.Sleep(time.Hour)
			m, book = mustOpen(t, dir)
			time.Sleep(600 * time.Millisecond)
		}
		if up < 3*time.Second || up > 4*time.Second {
			t.Errorf("a lease of 3 s ended after the store had run for %v", up)
		}
	})
}

func TestSnapshotsBoundTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := createIn(t, t.TempDir())
		m, _ := mustOpen(t, dir)
		propose(t, m.Log, "first")
		for range 40 {
			propose(t, m.Log, megabyte)
			synctest.Wait()
		}
		propose(t, m.Log, "last")
		first, _ := m.disk.FirstIndex()
		if kept := m.raft.LastIndex() - first; kept > 12 {
			t.Errorf("the log keeps %d of 40 megabyte entries", kept)
		}
		must(t, m.Close())
		_, book := mustOpen(t, dir)
		wantLines(t, book, "first", "last")
		if n := book.read().Count; n != 42 {
			t.Errorf("%d commands survived, want 42", n)
		}
	})
}

func TestABadDirectoryIsRefusedAndLeftAlone(t *testing.T) {
	edit := func(pattern string, change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			paths, _ := filepath.Glob(filepath.Join(dir, pattern))
			data, err := os.ReadFile(paths[0])
			must(t, err)
			must(t, os.WriteFile(paths[0], change(data), 0o600))
		}
	}
	replace := func(old, with string) func([]byte) []byte {
		return func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(old), []byte(with)) }
	}
	remove := func(name string) func(*testing.T, string) {
		return func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, name))) }
	}
	pages := 2 * os.Getpagesize()
	vote, segment := filepath.Join(logDir, voteFile), filepath.Join(logDir, "*02-*.wal") // which starts at entry 2
	for name, c := range map[string]struct {
		spoil func(*testing.T, string)
		want  error
	}{
		"newer":          {edit(manifestFile, replace(`"format":`, `"format":9`)), ErrNewer},
		"in use":         {func(t *testing.T, dir string) { mustOpen(t, dir) }, ErrInUse},
		"no manifest":    {remove(manifestFile), ErrDamaged},
		"bad manifest":   {edit(manifestFile, func(b []byte) []byte { return b[:9] }), ErrDamaged},
		"no log":         {remove(logDir), ErrDamaged},
		"no vote":        {remove(vote), ErrDamaged},
		"empty vote":     {edit(vote, func([]byte) []byte { return nil }), ErrDamaged},
		"truncated vote": {edit(vote, func(b []byte) []byte { return b[:pages] }), ErrDamaged},
		"zeroed pages":   {edit(vote, func(b []byte) []byte { clear(b[pages:]); return b }), ErrDamaged},
		"empty log":      {edit(segment, func([]byte) []byte { return nil }), ErrDamaged},
		"truncated log":  {edit(segment, func(b []byte) []byte { return b[:bytes.Index(b, []byte("precious"))] }), ErrDamaged},
		"not a log":      {edit(segment, bytes.ToUpper), ErrDamaged},
		"flipped entry":  {edit(segment, replace("precious", "precioux")), ErrDamaged},
		"no snapshot":    {remove(snapshotsDir), ErrDamaged},
		"bad snapshot":   {edit("snapshots/*/state.bin", replace("Count", "Mount")), ErrDamaged},
		"bad descriptor": {edit("snapshots/*/meta.json", replace("{", "[")), ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			dir := createIn(t, t.TempDir())
			m, _ := mustOpen(t, dir)
			propose(t, m.Log, "precious")
			must(t, m.Close())
			c.spoil(t, dir)
			before := contents(t, dir)
			if _, _, err := open(t.Context(), dir); !errors.Is(err, c.want) || !strings.Contains(err.Error(), dir) {
				t.Errorf("Open gave %v; want the directory's name and %q", err, c.want)
			}
			if !maps.Equal(before, contents(t, dir)) {
				t.Error("the directory was changed")
			}
		})
	}
}

func TestReseedStartsALaterEpoch(t *testing.T) {
	inMemory(t, func(t *testing.T, l *Log[int], _ *notebook) {
		time.Sleep(time.Second)
		propose(t, l, "kept")
		var backup bytes.Buffer
		must(t, l.Snapshot()(&backup))

		unsetClock := NewIdentity("default", uuid.New(), time.Unix(0, 0))
		book := new(notebook)
		contents, err := Load(book, bytes.NewReader(backup.Bytes()))
		must(t, err)
		contents.Reseed(unsetClock)
		restored := OpenMemory(contents)
		defer restored.Close()
		wantLines(t, book, "kept")
		if got := restored.Identity(); got.ID != testIdentity.ID || got.Epoch <= testIdentity.Epoch+1e6 || book.read().Epoch != got.Epoch {
			t.Errorf("restored as %+v", got)
		}

		for size := range backup.Len() {
			if _, err := Load(new(notebook), bytes.NewReader(backup.Bytes()[:size])); !errors.Is(err, fault.ErrInvalid) {
				t.Fatalf("a backup cut to %d bytes gave %v", size, err)
			}
			flipped := bytes.Clone(backup.Bytes())
			flipped[size] ^= 1
			if _, err := Load(new(notebook), bytes.NewReader(flipped)); !errors.Is(err, fault.ErrInvalid) {
				t.Fatalf("a backup with byte %d changed gave %v", size, err)
			}
		}
	})
}
