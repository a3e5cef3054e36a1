//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// numberedLines returns {"n":1} to {"n":count}, one to a line.
func numberedLines(count int) string {
	var lines strings.Builder
	for n := range count {
		fmt.Fprintf(&lines, "{\"n\":%d}\n", n+1)
	}
	return lines.String()
}

// awaitWaiters waits until count callers are blocked on the only space in use.
func (sh *shell) awaitWaiters(count int) {
	sh.t.Helper()
	proc.Eventually(sh.t, "blocked callers", func() bool {
		return strings.Contains(sh.run("space", "list", "--json"), fmt.Sprintf(`"waiters":%d,`, count))
	})
}

func TestSpaceWriteReadTake(t *testing.T) {
	sh := newShell(t)
	watch := sh.start("space", "watch", "s", "Job", "n>=3")
	sh.serve("--memory")
	watch.Stderr.Await("watching")
	sh.ended(sh.feed(numberedLines(3), "space", "write", "s", "Job"), statusDone, "^$")
	const exact = `{"at":{"$time":"2026-01-02T03:04:05Z"},"big":9007199254740993,"raw":{"$bytes":"AP8="},"who":"Zoë <&>","x":3.0}`
	sh.prints("", "space", "write", "s", "Note", exact)
	watch.Stdout.Await(`^Job  \{"n":3\}$`)

	sh.prints(`Job  \{"n":1\}`, "space", "read", "s")
	sh.prints(`\{"type":"Job","fields":\{"n":2\}\}\n.*"n":3.*`, "space", "read", "s", "n>1", "--all", "--json")
	sh.prints("3", "space", "count", "s", "Job")
	sh.prints(`\{"count":0\}`, "space", "count", "empty", "--json")
	sh.prints(`SPACE +TUPLES.*\ns +4 .*`, "space", "list")

	sh.fails(statusUsage, "quote conditions", "space", "take", "s", "Job", "n")
	sh.fails(statusNoMatch, `did you mean "n"`, "space", "take", "s", "Job", "N=1")
	sh.fails(statusNoMatch, `did you mean "Job"`, "space", "read", "s", "job", "--all")
	sh.fails(statusNoMatch, "nothing in s matches", "space", "take", "s", "Image", "--wait", "1s")
	sh.prints(`\{"type":"Job","fields":\{"n":1\}\}`, "space", "take", "s", "Job")

	rest := sh.run("space", "take", "s", "--all")
	sh.prints("0", "space", "count", "s")
	sh.ended(sh.feed(rest, "space", "write", "copy"), statusDone, "")
	if copied := sh.run("space", "read", "copy", "--all", "--json"); copied != rest || !strings.Contains(copied, exact) || strings.Count(copied, "\n") != 3 {
		t.Errorf("took\n%sand copied\n%s", rest, copied)
	}

	sh.fails(statusNoMatch, `did you mean "copy"`, "space", "read", "Copy")
	sh.fails(statusUsage, "", "space", "delete", "copy", "Job")
	sh.prints("", "space", "delete", "copy")
	sh.prints("0", "space", "count", "copy")

	sh.fails(statusUsage, "too short", "space", "write", "brief", "Job", "{}", "--lease", "0")
	sh.fails(statusUsage, "never be free again", "space", "work", "s", "Job", "--lease", "forever", "--until-empty", "--", "cat")
	sh.fails(statusUsage, "never be free again", "lock", "l", "--lease", "forever", "--", "true")
	sh.run("space", "write", "brief", "Job", "{}", "--lease", "100ms")
	proc.Eventually(t, "the tuple to vanish", func() bool { return sh.run("space", "count", "brief") == "0\n" })
}

func TestABadLineIsReportedWithWhatWasWritten(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	p := sh.feed("\ufeff{\"n\":1}\r\n\r\n{\"who\":\"Zoë\"}\r\n{n:3}\r\n{\"n\":4}", "space", "write", "s", "Job")
	sh.ended(p, statusUsage, "line 4: bad JSON.*2 lines written")
	sh.prints(`Job  \{"n":1\}\nJob  \{"who":"Zoë"\}`, "space", "read", "s", "--all")
	sh.ended(sh.feed(`{"n":1}`, "space", "write", "s"), statusUsage, "line 1: .*0 lines written")
	sh.ended(sh.feed(`null`, "space", "write", "s"), statusUsage, "line 1")

	line := func(size int) string { return `{"text":"` + strings.Repeat("x", size) + "\"}\n" }
	p = sh.feed(strings.Repeat(line(900_000), 5)+line(2<<20), "space", "write", "large", "Text")
	sh.ended(p, statusUsage, "line 6: .*size.*5 lines written")

	sh.run("mailbox", "create", "small", "--capacity", "7")
	sh.ended(sh.feed(numberedLines(20), "mailbox", "send", "small", "Job"), statusUsage, "line 8: .*limit.*7 lines written")
	sh.prints(`(?s).*"n":1\}.*"n":2\}.*"n":3\}.*"n":4\}.*"n":5\}.*"n":6\}.*"n":7\}\}`, "mailbox", "read", "small", "--all")
}

func TestTakeRemovesOnlyWhatItDelivers(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	blocked := sh.start("space", "take", "s", "--wait", "forever")
	sh.awaitWaiters(1)
	blocked.Kill()
	sh.run("space", "write", "s", "Job", `{"n":1}`)
	sh.prints(`Job  \{"n":1\}`, "space", "read", "s", "--wait", "25s")

	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	_ = r.Close()
	intoClosedPipe := sh.command("space", "take", "s")
	intoClosedPipe.Stdout = w
	sh.ended(proc.Start(t, intoClosedPipe), statusFailed, "stays in the space")
	sh.prints("1", "space", "count", "s")

	const many = 600 // more than two of the batches that take --all works in
	sh.ended(sh.feed(numberedLines(many), "space", "write", "many", "Job"), statusDone, "")
	unwrap := strings.NewReplacer(`{"type":"Job","fields":`, "", "}}", "}")
	if got := unwrap.Replace(sh.run("space", "take", "many", "--all")); got != numberedLines(many) {
		t.Errorf("--all took\n%s", got)
	}
	sh.prints("0", "space", "count", "many")
}

func TestWorkStoresResultsAndMovesFailuresAside(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.ended(sh.feed(numberedLines(5), "space", "write", "s", "Job/Sum"), statusDone, "")
	const script = `read job; case $job in
		*1*) echo starting; echo '{"early":1}'; printf '{"type":"%s"}\r\n\n' "$DJINN_TUPLE_TYPE";;
		*2*) [ "$DJINN_ATTEMPT" = 2 ] && printf '{"second":true}';;
		*3*) echo '{"unwanted":true}'; exit 9;;
		*4*) echo done;;
		*5*) cat <"$0" 2>/dev/null & echo '{"left":"a child"}';;
	esac`
	if err := syscall.Mkfifo(sh.path("fifo"), 0o600); err != nil {
		t.Fatal(err)
	}
	fifo, err := os.OpenFile(sh.path("fifo"), os.O_RDWR, 0) // whose closing ends that child
	if err != nil {
		t.Fatal(err)
	}
	defer fifo.Close()
	worker := sh.start("space", "work", "s", "Job", "--results", "Out", "--attempts", "2", "--backoff", "0", "--until-empty", "--", "sh", "-c", script, "fifo")
	sh.ended(worker, statusDone, `"n":3\} failed attempt 2, and moved to s.failed: exit status 9.*needs a JSON object`)
	if got, want := worker.Stdout.String(), "starting\n{\"early\":1}\n{\"unwanted\":true}\n{\"unwanted\":true}\ndone\ndone\n"; got != want {
		t.Errorf("the worker printed %q, want %q", got, want)
	}
	sh.prints(`Out  \{"type":"Job/Sum"\}\nOut  \{"second":true\}\nOut  \{"left":"a child"\}`, "space", "read", "s", "--all")
	sh.prints(`Job/Sum  \{"n":3\}\nJob/Sum  \{"n":4\}`, "space", "read", "s.failed", "--all")
}

func TestOnlyAWorkersDeathCountsAgainstItsTuple(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("space", "write", "s", "Job", "{}")
	work := func(attempt string) *proc.Process {
		worker := sh.start("space", "work", "s", "Job", "--lease", "2s", "--", "sh", "-c", `echo "attempt $DJINN_ATTEMPT"; exec sleep 30`)
		if got := worker.Stdout.Await(`attempt (\d+)`)[1]; got != attempt {
			t.Errorf("attempt %s, want %s", got, attempt)
		}
		return worker
	}
	if status := work("1").Stop(); status != statusDone {
		t.Errorf("a stopped worker has status %d", status)
	}
	work("1").Kill()
	work("2").Stop()
}
