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
	must(t, l.Sync())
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
	if names, _ := (files{}).ListDir(l.dir); len(names) != 2 {
		t.Errorf("two entries are left in %v", names)
	}
	if err := l.GetLog(count-2, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("a dropped entry gave %v", err)
	}
}

// Damage to the last append before a crash cannot be told from a torn write. All other damage can.
func TestDamageIsNotTakenForAPowerCut(t *testing.T) {
	replaceSyncs(t, func(*os.File) error { return nil })
	for _, closed := range []bool{false, true} {
		l := newLog(t)
		for index := uint64(1); index <= 5; index++ {
			must(t, l.StoreLog(entryOf(index, 7))) // a size that needs no padding
		}
		path := l.path(l.tail)
		if closed {
			l.Close()
		}
		intact, err := os.ReadFile(path)
		must(t, err)
		must(t, readAll(l.dir))
		end := bytes.LastIndex(intact, entryOf(4, 7).Data) + 7
		if closed {
			end = bytes.LastIndex(intact, entryOf(5, 7).Data) + 7
		}
		for at := range end {
			spoilt := bytes.Clone(intact)
			spoilt[at] ^= 0x10
			must(t, os.WriteFile(path, spoilt, 0o600))
			if readAll(l.dir) != nil {
				continue
			}
			if again := mustOpen(t, l.dir); again.last != 5 {
				t.Fatalf("closed = %v: a change to byte %d went unnoticed, and left %d of 5 entries", closed, at, again.last)
			}
		}
	}
}

func TestMissingSegmentsAreNoticed(t *testing.T) {
	l := newLog(t)
	must(t, l.StoreLog(entryOf(1, 10)))
	path := l.path(l.tail)
	l.Close()
	must(t, os.WriteFile(filepath.Join(l.dir, "._"+filepath.Base(path)), nil, 0o600))
	must(t, readAll(l.dir))
	must(t, os.Remove(path))
	if err := readAll(l.dir); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("a log without its segment gave %v", err)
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
