package main

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// original writes a file of that size, and returns its path and one for the copy.
func original(t *testing.T, size int) (from, to string) {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	from = filepath.Join(t.TempDir(), "the original")
	if err := os.WriteFile(from, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return from, filepath.Join(t.TempDir(), "the copy")
}

func checkCopy(t *testing.T, from, to string) {
	t.Helper()
	want, _ := os.ReadFile(from)
	if got, err := os.ReadFile(to); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the copy has %d bytes, and differs from the original of %d: %v", len(got), len(want), err)
	}
}

func TestOneCommandSendsAFile(t *testing.T) {
	t.Parallel()
	out := proc.Run(t, proc.Command(proc.Build(t, "examples/abp")))
	for _, want := range []string{"30% are lost, 20% doubled", " 50% [#####     ]", "the hashes match"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

func TestSequenceNumbersSurviveReordering(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 50_001} {
		from, to := original(t, size)
		proc.Run(t, proc.Command(proc.Build(t, "examples/abp"), "--send", from, "--receive", to, "--reorder=0.3", "--variant=sequenced"))
		checkCopy(t, from, to)
	}
}

func TestOneBitFailsUnderReorderingAndSavesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := proc.Start(t, proc.Command(proc.Build(t, "examples/abp"), "--reorder=0.3", "--receive", filepath.Join(dir, "copy")))
	status := run.Wait()
	if left, _ := os.ReadDir(dir); status != 1 || len(left) != 0 || !strings.Contains(run.Stderr.String(), "the hashes differ") {
		t.Errorf("status %d, files %v", status, left)
	}
}
