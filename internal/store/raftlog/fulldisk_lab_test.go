//go:build lab

package raftlog

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabAFullDiskRefusesWritesAndLosesNothing(t *testing.T) {
	lab.OnSmallDisk(t, "2m", fillDisk)
}

func fillDisk(t *testing.T, mount string) {
	ballast := filepath.Join(mount, "ballast")
	must(t, os.WriteFile(ballast, make([]byte, 1<<20), 0o600))
	dir := createIn(t, mount)
	m, book := mustOpen(t, dir)

	var acknowledged []string
	refusals := 0
	for i := 0; refusals < 5; i++ {
		line := strconv.Itoa(i) + strings.Repeat(".", 20_000)
		switch _, err := m.Propose(t.Context(), line); {
		case err == nil:
			acknowledged = append(acknowledged, line)
		case errors.Is(err, ErrStorage) && strings.Contains(err.Error(), "no space left"):
			refusals++
		default:
			t.Fatalf("write %d gave %v", i, err)
		}
	}
	if len(acknowledged) == 0 || m.DiskError() == nil {
		t.Fatalf("%d writes were acknowledged, and the disk reports %v", len(acknowledged), m.DiskError())
	}
	if err := m.compact(); err == nil {
		t.Error("a snapshot fitted on the full disk")
	}
	if drafts, _ := filepath.Glob(filepath.Join(dir, snapshotsDir, "*.tmp")); len(drafts) > 0 {
		t.Errorf("the failed snapshot left %v", drafts)
	}
	must(t, m.Barrier(t.Context()))
	wantLines(t, book, acknowledged...)

	must(t, os.Remove(ballast))
	proc.Eventually(t, "a write once there is room", func() bool {
		_, err := m.Propose(t.Context(), "after")
		return err == nil
	})
	acknowledged = append(acknowledged, "after")

	if err := os.WriteFile(ballast, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk again gave %v", err)
	}
	if _, err := m.Propose(t.Context(), megabyte); !errors.Is(err, ErrStorage) {
		t.Fatalf("a write to the disk that is full again gave %v", err)
	}
	must(t, m.Close())
	must(t, os.Remove(ballast))
	_, book = mustOpen(t, dir)
	wantLines(t, book, acknowledged...)
}

func TestLabAStoreStartsOnADiskThatHasFilled(t *testing.T) {
	lab.OnSmallDisk(t, "2m", func(t *testing.T, mount string) {
		dir, lines := createIn(t, mount), []string(nil)
		for i := range 4 {
			m, book := mustOpen(t, dir)
			lines = append(lines, strconv.Itoa(i))
			propose(t, m.Log, lines[i])
			wantLines(t, book, lines...)
			must(t, m.Close())
			if err := os.WriteFile(filepath.Join(mount, lines[i]), make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("filling the disk gave %v", err)
			}
		}
	})
}

func TestLabAMigrationWaitsForRoom(t *testing.T) {
	lab.OnSmallDisk(t, "8m", func(t *testing.T, mount string) {
		dir, ballast := filepath.Join(mount, "store"), filepath.Join(mount, "ballast")
		must(t, os.CopyFS(dir, os.DirFS(createOld(t, "first", megabyte))))
		if err := os.WriteFile(ballast, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		info, err := os.Stat(ballast)
		must(t, errors.Join(err, os.Truncate(ballast, info.Size()-512<<10)))

		m, _ := mustOpen(t, dir)
		if err := m.disk.migrate(); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("a migration without room gave %v", err)
		}
		propose(t, m.Log, "without room")
		must(t, errors.Join(os.Remove(ballast), m.disk.migrate()))
		propose(t, m.Log, "with room")
		must(t, m.Close())
		_, book := mustOpen(t, dir)
		if wantLines(t, book, "first", "without room", "with room"); exists(dir, boltFile) {
			t.Error("the old log is still there")
		}
	})
}
