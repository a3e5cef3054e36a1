//go:build unix

package main

import (
	"os"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// script starts a shell script that finds the binary in $DJINN.
func (sh *shell) script(text string) *proc.Process {
	cmd := proc.Command("sh", "-c", text)
	cmd.Env, cmd.Dir = sh.command().Env, sh.dir
	return proc.Start(sh.t, cmd)
}

func TestTheWholeGroupMayTidyUpWhileItsLeaseIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		wrapper  []string
		isHeld   string
		expected int
	}{
		"lock":     {[]string{"lock", "db"}, `! "$DJINN" lock db --wait 0 -- true`, 143},
		"register": {[]string{"register", "db"}, `"$DJINN" find db --wait 3s`, 143},
		"work":     {[]string{"space", "work", "s", "Job"}, `[ "$("$DJINN" space count s)" = 0 ]`, statusDone},
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			sh.serve("--memory")
			sh.run("space", "write", "s", "Job", "{}")
			sh.write("db", `flush() { sleep 1; `+c.isHeld+` && echo flushed >&2; exit; }
				trap flush TERM; echo ready >&2; while :; do sleep 0.1; done`)
			p := sh.start(append(c.wrapper, "--", "sh", "-c", "sh db; echo stopped")...)
			p.Stderr.Await("ready")
			p.Signal(syscall.SIGTERM)
			sh.ended(p, c.expected, "flushed")
		})
	}
}

func TestWhatOutlivesAnEndedCommandIsKilledAfterItsGrace(t *testing.T) {
	for signal, status := range map[string]string{"TERM $PPID": "143", "HUP $PPID": "129", "KILL $$": "137"} {
		t.Run(signal, func(t *testing.T) {
			sh := newShell(t)
			sh.serve("--memory")
			sh.write("job", `trap '' TERM HUP; sleep 60 & trap - TERM HUP; kill -s `+signal+`; wait`)
			sh.ended(sh.script(`{ "$DJINN" lock l --grace 100ms -- sh job; echo "status $?" >&2; } | cat`), 0, "status "+status) // cat waits for sleep
		})
	}
}

func TestWhatASuccessfulCommandStartedRunsOn(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.write("job", `{ until [ -e go ] || [ ! -e job ]; do sleep 0.05; done; echo alive; } &`)
	sh.script(`{ "$DJINN" lock l --grace 0 -- sh job; touch go; } | cat`).Stdout.Await("alive")
}

func TestACommandInheritsDescriptorsAndAnIgnoredHangup(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("space", "write", "s", "Job", "{}")
	sh.write("job", `kill -s HUP $PPID $$; echo survived >&3`)
	for _, wrapper := range []string{"lock l", "register r", "space work s Job --until-empty"} {
		p := sh.script(`nohup "$DJINN" ` + wrapper + ` -- sh job 3>&2`)
		sh.ended(p, statusDone, "survived")
	}
}

func TestAWorkerEndsOnHangupWithoutCountingAFailure(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("space", "write", "s", "Job", "{}")
	sh.ended(sh.start("space", "work", "s", "Job", "--attempts", "1", "--", "sh", "-c", "kill -s HUP $PPID; exec sleep 60"), statusDone, "^$")
	sh.prints("1", "space", "count", "s")
}

func TestAWorkerWhoseReaderHasGoneStopsAndBlamesNoTuple(t *testing.T) {
	for flag, left := range map[string]string{"--until-empty": "2", "--results=Done": "1"} {
		t.Run(flag, func(t *testing.T) {
			sh := newShell(t)
			sh.serve("--memory")
			sh.run("space", "write", "s", "Job", "{}")
			sh.run("space", "write", "s", "Job", "{}")
			r, w, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer w.Close()
			_ = r.Close()
			cmd := sh.command("space", "work", "s", "Job", flag, "--attempts", "1", "--", "sh", "-c", "echo working; echo {}")
			cmd.Stdout = w
			sh.ended(proc.Start(t, cmd), 128+int(syscall.SIGPIPE), "^$")
			sh.prints(left, "space", "count", "s", "Job")
		})
	}
}
