package wal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/fault"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t testing.TB, dir string) *Log {
	t.Helper()
	l, err := Open(dir)
	must(t, err)
	must(t, l.StartWriting())
	return l
}

func newLog(t testing.TB) *Log {
	dir := t.TempDir()
	must(t, Create(dir))
	l := mustOpen(t, dir)
	t.Cleanup(func() { l.Close() })
	return l
}

func entryOf(index uint64, size int) *raft.Log {
	return &raft.Log{Index: index, Term: 1, Data: bytes.Repeat([]byte{byte(index)}, size)}
}

func segmentsIn(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.wal"))
	return paths
}

// readAll returns the first error in the entries that the log should have.
func readAll(dir string) error {
	l, err := Open(dir)
	if err != nil {
		return err
	}
	defer l.Close()
	for index := uint64(1); index <= max(l.last, l.Reached()); index++ {
		var entry raft.Log
		if err := l.GetLog(index, &entry); err != nil {
			return err
		}
	}
	return nil
}

func TestAnAppendCostsOneSync(t *testing.T) {
	syncs := 0
	replaceSyncs(t, func(*os.File) error { syncs++; return nil })
	l := newLog(t)
	must(t, l.StoreLog(entryOf(1, 100)))
	syncs = 0
	for index := uint64(2); index < 202; index += 2 {
		must(t, l.StoreLogs([]*raft.Log{entryOf(index, 1000), entryOf(index+1, 1000)}))
	}
	if syncs != 100 {
		t.Errorf("100 appends took %d syncs", syncs)
	}
}

func TestManySegmentsAreReadAndDropped(t *testing.T) {
	replaceSyncs(t, func(*os.File) error { return nil })
	l := newLog(t)
	const count = maxReaders + 3
	for index := uint64(1); index <= count; index++ {
		must(t, l.StoreLog(entryOf(index, segmentSize)))
	}
	for index := uint64(1); index <= count; index++ {
		var entry raft.Log
		must(t, l.GetLog(index, &entry))
		if !bytes.Equal(entry.Data, entryOf(index, segmentSize).Data) || len(l.readers) > maxReaders {
			t.Fatalf("entry %d is wrong, or %d open files are too many", index, len(l.readers))
		}
	}
	must(t, l.DeleteRange(1, count-2))
	if names := segmentsIn(l.dir); len(names) != 2 {
		t.Errorf("two entries are left in %v", names)
	}
	if err := l.GetLog(count-2, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("a dropped entry gave %v", err)
	}
}

// Only if a power cut has left the end's file behind can damage to the last append pass for a torn write.
func TestDamageIsNotTakenForAPowerCut(t *testing.T) {
	replaceSyncs(t, func(*os.File) error { return nil })
	for _, cut := range []bool{false, true} {
		l := newLog(t)
		for index := uint64(1); index <= 5; index++ {
			must(t, l.StoreLog(entryOf(index, 7))) // a size that needs no padding
		}
		path, last := l.path(l.tail), entryOf(5, 7)
		if cut {
			must(t, os.Truncate(filepath.Join(l.dir, endFile), 0))
			last = entryOf(4, 7)
		}
		intact, err := os.ReadFile(path)
		must(t, err)
		must(t, readAll(l.dir))
		for at := range bytes.LastIndex(intact, last.Data) + 7 {
			spoilt := bytes.Clone(intact)
			spoilt[at] ^= 0x10
			must(t, os.WriteFile(path, spoilt, 0o600))
			if readAll(l.dir) != nil {
				continue
			}
			if again, _ := Open(l.dir); again.last != 5 {
				t.Fatalf("cut = %v: a change to byte %d went unnoticed, and left %d of 5 entries", cut, at, again.last)
			}
		}
	}
}

func TestALostEndIsNoticedAfterAKill(t *testing.T) {
	for name, lose := range map[string]func(string) error{
		"removed":   os.Remove,
		"emptied":   func(path string) error { return os.Truncate(path, 0) },
		"cut short": func(path string) error { return os.Truncate(path, 250) },
	} {
		// The entries that the newest segment replaced must not take the place of its own either.
		l := newLog(t)
		for _, index := range []uint64{1, 2, 3, 4, 2, 3} {
			must(t, l.StoreLog(entryOf(index, 100)))
		}
		must(t, readAll(l.dir))
		l.closeFile(l.tail)
		must(t, lose(l.path(l.tail)))
		if readAll(l.dir) == nil {
			t.Errorf("the newest segment was %s, and the log passed for whole", name)
		}
	}
}

func TestARestartGoesOnInTheSameSegmentUnlessItIsTorn(t *testing.T) {
	l := newLog(t)
	restartAndStore := func(index uint64, wantSegments int) {
		t.Helper()
		l.Close()
		l = mustOpen(t, l.dir)
		must(t, l.StoreLog(entryOf(index, 100)))
		must(t, readAll(l.dir))
		if paths := segmentsIn(l.dir); len(paths) != wantSegments {
			t.Errorf("entry %d left the segments %v", index, paths)
		}
	}
	for index := range uint64(3) {
		restartAndStore(index+1, 2) // with the empty one that a log begins with
	}
	f, err := os.OpenFile(l.path(l.tail), os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt([]byte("the second sector of a torn append"), 2*sector)
	must(t, errors.Join(err, f.Close()))
	restartAndStore(4, 3)
	l.Close()
}

func TestMissingSegmentsAreNoticed(t *testing.T) {
	l := newLog(t)
	must(t, l.StoreLog(entryOf(1, 10)))
	path := l.path(l.tail)
	l.Close()
	must(t, os.WriteFile(filepath.Join(l.dir, "._"+filepath.Base(path)), nil, 0o600))
	must(t, readAll(l.dir))
	must(t, os.Remove(path))
	if readAll(l.dir) == nil {
		t.Error("a log without its segment passed for whole")
	}
	if _, err := Open(t.TempDir()); err == nil {
		t.Error("a directory with no segments passed for an empty log")
	}
}

func TestAnAppendThatMayYetTurnUpDoesNotBlameAFullDisk(t *testing.T) {
	l := newLog(t)
	replaceSyncs(t, func(*os.File) error { return syscall.ENOSPC })
	if err := l.StoreLog(entryOf(1, 10)); err == nil || fault.IsDiskFull(err) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{400, 20_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l, entry := newLog(b), entryOf(0, size)
			for b.Loop() {
				entry.Index++
				must(b, l.StoreLog(entry))
			}
		})
	}
}
