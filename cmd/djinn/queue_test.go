//go:build unix

package main

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/space"
)

func TestValues(t *testing.T) {
	sh := newShell(t)
	watch := sh.start("value", "watch", "bench", "mode")
	sh.serve("--memory")
	watch.Stdout.Await(`^$`)
	for name, value := range map[string]string{"volts": "3.3", "fw": "1.10", "mode": "idle", "limits": `{"amps": 2}`} {
		sh.prints("", "value", "set", "bench", name, value)
	}
	sh.ended(sh.feed("\ufefftwo\nlines\r\n", "value", "set", "bench", "note"), statusDone, "^$")
	sh.prints(`NAME .*\nfw +\d+ +"1.10"\nlimits +\d+ +\{"amps":2\}\nmode +\d+ +"idle"\nnote .*\nvolts +\d+ +3.3`, "value", "list", "bench")
	sh.prints("two\nlines", "value", "get", "bench", "note")
	sh.fails(statusNoMatch, `did you mean "volts"`, "value", "get", "bench", "volt")
	sh.fails(statusUsage, "--text", "value", "set", "bench", "limits", "{amps:2}")
	sh.fails(statusUsage, "put -- before", "value", "set", "bench", "volts", "-5")
	sh.ended(sh.feed("", "value", "set", "bench", "volts"), statusUsage, "stdin is empty")

	version := strconv.FormatUint(decodeLines[space.Value](t, sh.run("value", "get", "bench", "mode", "--json"))[0].Version, 10)
	sh.prints("", "value", "set", "bench", "mode", "busy", "--if-version", version)
	sh.fails(statusNoMatch, `mode is "busy"`, "value", "set", "bench", "mode", "off", "--if-version", version)
	sh.fails(statusNoMatch, `mode is "busy"`, "value", "delete", "bench", "mode", "--if-value", "idle")
	sh.prints("", "value", "delete", "bench", "mode", "--if-value", "busy")
	sh.prints("", "value", "set", "bench", "mode", "new", "--if-version", "0")
	watch.Stdout.Await("^new$")
	if got := watch.Stdout.String(); got != "\nidle\nbusy\n\nnew\n" {
		t.Errorf("the watch printed %q", got)
	}
}

func TestAQueueExplainsItsFailures(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.prints("", "space", "write", "s", "Job", `[{"n":1},{"n":2}]`)
	sh.prints("", "space", "write", "s", "Later", "{}", "--delay", "1h")
	const script = `grep -q 2 && exit; "$DJINN" space claims s; seq 2000 >&2; echo no licence >&2; exit 3`
	worker := sh.start("space", "work", "s", "Job", "--as", "ann", "--attempts", "2", "--until-empty", "--", "sh", "-c", script)
	sh.ended(worker, statusDone, `^1\n2\n.*no licence\n.*the next is in 1s.*1 done, 1 failed for good, 2 failed attempts.*s.failed holds 1 `)
	worker.Stdout.Await(`^ann +\S+ \S+ +2 +Job \{"n":1\}$`)
	sh.prints(`FAILED .*\n\S+ \S+ +ann +2 +Job \{"n":1\} +exit status 3: \d+ .* 2000 no licence`, "space", "failures", "s.failed")
	sh.prints(`DUE .*\n.*Later \{\}.*`, "space", "delayed", "s")
	sh.fails(statusNoMatch, "a match is delayed until 2", "space", "take", "s", "Later")
	sh.fails(statusNoMatch, "nothing in s.failed", "space", "retry", "s", "Job", "n=2")
	sh.prints("moved 1 tuple from s.failed to s", "space", "retry", "s")
	sh.prints(`Job  \{"n":1\}`, "space", "read", "s", "--all")
}

func TestInputIsAnyStreamOfJSON(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("mailbox", "create", "door")
	sh.run("mailbox", "subscribe", "door", "all", "subject", "a.>")
	const input = "{\n  \"n\": 1\n}\n[\n  {\"n\": 2},\n  {\"n\": 3}\n]"
	sh.ended(sh.feed(input, "space", "write", "s", "Job"), statusDone, "^$")
	sh.prints(`Job  \{"n":1\}\nJob  \{"n":2\}\nJob  \{"n":3\}`, "space", "read", "s", "--all")
	sh.ended(sh.feed(input, "mailbox", "send", "door"), statusDone, "^$")
	sh.prints(`(\{"type":"Message","fields":\{"n":\d\}\}\n){3}`, "mailbox", "read", "door", "--all")
	sh.ended(sh.feed(input+"\nn,who", "pub", "a.b"), statusUsage, "line 8: bad JSON.*give JSON objects.*3 messages published")
	for n := range 3 {
		sh.prints(`\{"type":"BusMessage","fields":\{"fields":\{"n":`+strconv.Itoa(n+1)+`\}.*"subject":"a.b".*`, "mailbox", "read", "door", "--wait", "20s")
	}
	sh.ended(sh.feed("null\n", "pub", "other"), statusDone, "^$")
	sh.ended(sh.feed(`[{"n":1},7]`, "space", "write", "s", "Job"), statusUsage, "line 1, element 2: 7 is not an object.*1 tuple written")
}

func TestAJobsOutputKeepsItsOrderAndItsDaemonOutlastsTheWorker(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("space", "write", "s", "Job", "{}")
	sh.write("job", `(for _ in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo late >&2; echo later >&2) &
for n in $(seq 1 2 200); do echo $n; echo $((n + 1)) >&2; done`)
	sh.run("lock", "any", "--", "sh", "-c", `"$DJINN" space work s Job --until-empty -- sh job >log 2>&1`)
	sh.write("go", "")
	var log []byte
	proc.Eventually(t, "the daemon to write", func() bool {
		log, _ = os.ReadFile(sh.path("log"))
		return bytes.HasSuffix(log, []byte("\n200\nlate\nlater\n"))
	})
	for i, line := range strings.Fields(string(log))[:200] {
		if line != strconv.Itoa(i+1) {
			t.Fatalf("line %d of the log is %s", i+1, line)
		}
	}
}

func TestAWorkerEndsWithTheReaderOfBothItsOutputs(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("space", "write", "s", "Job", "{}")
	sh.prints("y\n141", "lock", "any", "--", "sh", "-c", `{ "$DJINN" space work s Job -- yes 2>&1; echo $? >status; } | head -1; cat status`)
	sh.prints("1", "space", "count", "s")
}
