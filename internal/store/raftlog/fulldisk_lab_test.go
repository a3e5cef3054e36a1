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

	// A write that fits in a free page may still succeed after the first refusal.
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
