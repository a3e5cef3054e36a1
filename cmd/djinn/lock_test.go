//go:build unix

package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/tuple"
)

func TestLockHoldersTakeTurnsWithRisingTokens(t *testing.T) {
	sh := newShell(t)
	server := sh.serve()
	turn := []string{"lock", "l", "--", "sh", "-c", `mkdir inside && echo "$DJINN_FENCE" >>tokens && sleep 0.05 && rmdir inside`}
	var holders []*proc.Process
	for range 4 {
		holders = append(holders, sh.start(turn...))
	}
	for _, holder := range holders {
		sh.ended(holder, statusDone, "")
	}
	server.Kill()
	sh.serve()
	sh.run(turn...)

	text, _ := os.ReadFile(sh.path("tokens"))
	tokens, last := strings.Fields(string(text)), uint64(0)
	for _, text := range tokens {
		token, err := strconv.ParseUint(text, 10, 64)
		if err != nil || token <= last || len(tokens) != 5 {
			t.Fatalf("the tokens are %q", tokens)
		}
		last = token
	}
}

func TestLockGivesUpWhenToldAndPassesOnTheStatus(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	holder := sh.start("lock", "l", "--", "sh", "-c", "echo held; exec sleep 30")
	holder.Stdout.Await("held")
	sh.fails(statusNoMatch, "held by", "lock", "l", "--wait", "0", "--", "echo", "ran")
	sh.fails(statusNoMatch, "held by", "lock", "l", "--wait", "1s", "--", "echo", "ran")
	holder.Signal(syscall.SIGTERM)
	sh.ended(holder, 128+int(syscall.SIGTERM), "")
	sh.fails(42, "^$", "lock", "l", "--wait", "0", "--", "sh", "-c", "exit 42")
}

// holdStubbornly locks for a command that has a child, and ignores SIGTERM. The
// function that it returns waits until every process of that command has ended.
func holdStubbornly(t *testing.T, sh *shell, name string) (holder *proc.Process, awaitEnd func()) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	t.Cleanup(func() { _ = r.Close() })
	cmd := sh.command("lock", name, "--lease", "2s", "--", "sh", "-c", `trap '' TERM; sleep 60 2>&1 & echo held >&2; wait`)
	cmd.Stdout = w
	holder = proc.Start(t, cmd)
	holder.Stderr.Await("held")
	return holder, func() {
		t.Helper()
		_ = r.SetReadDeadline(time.Now().Add(proc.Patience))
		if _, err := io.ReadAll(r); err != nil {
			t.Errorf("a process under the lock %s still has its stdout: %v", name, err)
		}
	}
}

func TestNoProcessOutlivesItsLock(t *testing.T) {
	sh := newShell(t)
	server := sh.serve("--memory")
	killed, awaitKilled := holdStubbornly(t, sh, "killed")
	stalled, awaitStalled := holdStubbornly(t, sh, "stalled")

	killed.Kill()
	awaitKilled()

	server.Signal(syscall.SIGSTOP) // so the holder's socket stays open
	sh.ended(stalled, statusLost, "lost the lock stalled")
	awaitStalled()
}

func TestTxnListAndResolve(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("space", "write", "s", "Job", "{}")
	node := sh.node()
	tx, err := node.Transactions().Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := node.Space("s").In(tx).Take(t.Context(), tuple.Type("Job")); err != nil {
		t.Fatal(err)
	}
	id := tx.Ref().ID.String()
	sh.prints(`ID +STATE.*\n`+id+` +active +this store +1 .*`, "txn", "list")
	sh.prints("0", "space", "count", "s")
	sh.fails(statusUsage, "neither commit nor abort", "txn", "resolve", id, "undo")
	sh.fails(statusNoMatch, "no unfinished transaction", "txn", "resolve", uuid.NewString(), "abort")
	sh.prints("", "txn", "resolve", tx.Ref().String(), "abort")
	sh.prints("1", "space", "count", "s")
	sh.prints("", "txn", "list")
}
