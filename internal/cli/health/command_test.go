//go:build unix

package health

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestACommandsFailureGivesItsLastLineAndNoArgument(t *testing.T) {
	err := All([]Check{
		Command("true", ""), Command("sh -c 'seq 100000; echo no route >&2; exit 3' secret", ""), Command("PASSWORD=secret false", ""),
	})(t.Context())
	if want := "sh: exit status 3: no route; the command: exit status 1"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestACommandThatRunsOutOfTimeLeavesNothingRunning(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() { result <- Command("sleep 1000 >alive & wait", dir)(ctx) }()
	alive, err := os.Open(filepath.Join(dir, "alive"))
	if err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	cancel()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "did not finish in time") {
		t.Errorf("got %v", err)
	}
	if _, err := io.ReadAll(alive); err != nil { // It ends when the sleep does.
		t.Error(err)
	}
}
