package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

const (
	ctrlC         = "\x03"
	ctrlZ         = "\x1a"
	ctrlBackslash = "\x1c"

	// busyJob leaves its process ID in the file pid, and waits for the file go. It starts no process
	// before it is ready, and dash cannot be stopped in mid-vfork, so the sleeps are in the background.
	busyJob = `echo $$ >pid; echo ready >&2; until [ -e go ]; do sleep 0.05 & wait; done`
)

// atTerminal starts a server and an interactive shell, beside a script named job.
func atTerminal(t *testing.T, job string) (*shell, *screen) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.write("job", job)
	return sh, openScreen(t, sh)
}

// awaitJob waits until the process named in the file pid is "running", "stopped" or "gone".
func (sh *shell) awaitJob(want string) {
	sh.t.Helper()
	proc.Eventually(sh.t, "the job to be "+want, func() bool {
		pid, _ := os.ReadFile(sh.path("pid"))
		switch status := processStatus(strings.TrimSpace(string(pid))); {
		case len(pid) == 0:
			return false
		case status == nil:
			return want == "gone"
		case status[0] == "T":
			return want == "stopped"
		}
		return want == "running"
	})
}

func TestAChildGetsTheTerminalAndJobControlWorks(t *testing.T) {
	s := openScreen(t, newShell(t))
	s.press(`"$DJINN" register echo -- sh -c 'while read word; do echo "got-$word"; done'`+"\none\n", "got-one")
	s.press(ctrlZ, "prompt> ")
	s.press("fg\n", "register")
	s.press("two\n", "got-two")
	s.press(ctrlC, "prompt> ")
	s.press("echo status-$?\n", "status-130")

	// With its input elsewhere, the child gets the terminal when it asks, as for a password.
	s.press(`"$DJINN" register echo -- sh -c 'read word </dev/tty; echo "got-$word"' </dev/null`+"\nthree\n", "got-three")
	s.press("echo status-$?\n", "status-0")
}

func TestAPagerKeepsTheTerminalAndTheJobItsLock(t *testing.T) {
	sh, s := atTerminal(t, "echo page; "+busyJob)
	sh.write("pager", `read page; for _ in 1 2; do read key </dev/tty; echo "$page-$key"; done; cat`)
	s.press(`"$DJINN" lock oven --lease 3s -- sh job | sh pager`+"\n", "ready")
	s.press("down\n", "page-down")
	s.press("up\n", "page-up")
	sh.fails(statusNoMatch, "held by", "lock", "oven", "--wait", "4s", "--", "echo", "ran")
	sh.awaitJob("running")
}

func TestAPagerGetsTheTerminalBackAfterAPassword(t *testing.T) {
	sh, s := atTerminal(t, `read word </dev/tty; echo "$word"; `+busyJob)
	sh.write("pager", `read page; read key </dev/tty; echo "$page-$key"; cat`)
	s.press(`"$DJINN" lock oven -- sh job | sh pager`+"\nsecret\n", "ready")
	s.press("down\n", "secret-down")
	sh.awaitJob("running")
}

func TestWhatStopsTheWrapperStopsItsCommand(t *testing.T) {
	for name, c := range map[string]struct{ line, keys string }{
		"Ctrl-Z in a pipeline":           {`"$DJINN" lock l -- sh job | cat`, ctrlZ},
		"Ctrl-Z with input elsewhere":    {`"$DJINN" register r -- sh job </dev/null`, ctrlZ},
		"Ctrl-Z at a worker":             {`"$DJINN" space write s Job {}; "$DJINN" space work s Job -- sh job`, ctrlZ},
		"Ctrl-Z in a script":             {`sh -c '"$DJINN" lock l -- sh -c "trap : CONT; sh job; :"; :'`, ctrlZ},
		"a reader in the background":     {`"$DJINN" lock l -- sh job 2>&1 | { read a; echo $a; read b </dev/tty; } &`, ""},
		"a mode set from the background": {`"$DJINN" lock l -- sh job 2>&1 | { read a; echo $a; stty sane </dev/tty; cat; } &`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			sh, s := atTerminal(t, "trap '' TSTP TTIN TTOU; "+busyJob)
			s.press(c.line+"\n", "ready")
			s.press(c.keys, "")
			sh.awaitJob("stopped")
			s.press("until jobs >jobs; grep -q Stopped jobs; do sleep 0.05; done; fg\n", "")
			sh.awaitJob("running")
		})
	}
}

func TestABackgroundCommandStopsForInputAndGetsItInTheForeground(t *testing.T) {
	sh, s := atTerminal(t, `echo $$ >pid; read word; echo "got-$word"`)
	s.press(`"$DJINN" lock l -- sh job &`+"\n", "prompt> ")
	sh.awaitJob("stopped")
	s.press("until jobs >jobs; grep -q Stopped jobs; do sleep 0.05; done; cat jobs\n", "tty input")
	s.press("fg\none\n", "got-one")
}

func TestACommandGoesOnInTheBackground(t *testing.T) {
	sh, s := atTerminal(t, busyJob)
	s.press(`"$DJINN" lock l -- sh job`+"\n", "ready")
	s.press(ctrlZ, "prompt> ")
	s.press("bg\n", "prompt> ")
	sh.awaitJob("running")
	s.press("touch go; wait %1; echo status-$?\n", "status-0")
}

func TestACommandThatStopsItselfGivesThePromptBack(t *testing.T) {
	_, s := atTerminal(t, `kill -s STOP $$; read word; echo "got-$word"`) // as top does on Ctrl-Z
	s.press(`"$DJINN" lock l -- sh job`+"\n", "prompt> ")
	s.press("fg\none\n", "got-one")
}

func TestAWorkerCanBeStoppedBetweenJobs(t *testing.T) {
	sh, s := atTerminal(t, `read word </dev/tty; grep SigIgn /proc/$$/status`)
	s.press(`"$DJINN" space work s Job -- sh job`+"\n", "")
	for range 2 { // Handing over the terminal must leave no signal ignored in the next job.
		sh.run("space", "write", "s", "Job", "{}")
		s.press("word\n", "SigIgn:\t00000000000")
		s.press("", "0000\r\n")
	}
	sh.run("space", "work", "s", "Job", "--until-empty", "--", "false")
	s.press(ctrlZ, "prompt> ")
}

func TestAJobStoppedPastItsLeaseNeverRunsAgain(t *testing.T) {
	sh, s := atTerminal(t, "trap 'touch ran' CONT TERM; "+busyJob)
	s.press(`"$DJINN" lock l --lease 2s -- sh job`+"\n", "ready")
	s.press(ctrlZ, "prompt> ")
	sh.run("lock", "l", "--", "true")
	s.press("fg; echo status-$?\n", "status-5")
	if _, err := os.Stat(sh.path("ran")); err == nil {
		t.Error("the job ran after another had held the lock")
	}
}

func TestAFrozenWrappersCommandEndsBeforeTheLockPasses(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	holder := sh.start("lock", "l", "--lease", "3s", "--", "sh", "-c", busyJob)
	holder.Stderr.Await("ready")
	sh.fails(statusNoMatch, "held by", "lock", "l", "--wait", "1s", "--", "true")
	holder.Signal(syscall.SIGSTOP)
	sh.prints(`|.*\) Z .*`, "lock", "l", "--", "sh", "-c", "cat /proc/$(cat pid)/stat || :")
	holder.Signal(syscall.SIGCONT)
	sh.ended(holder, statusLost, "lost the lock")
}

func TestAKeyThatEndsTheCommandEndsWhatRunsIt(t *testing.T) {
	for name, c := range map[string]struct{ line, key, status string }{
		"a loop":           {`for _ in 1 2; do "$DJINN" lock l -- sh job; done`, ctrlC, "130"},
		"a script":         {`sh -c '"$DJINN" register r -- sh job; sleep 60'`, ctrlC, "130"},
		"a script, quit":   {`ulimit -c 0; sh -c '"$DJINN" lock l -- sh job; sleep 60'`, ctrlBackslash, "131"},
		"a worker":         {`"$DJINN" space work s Job -- sh -c 'stty sane </dev/tty; exec sh job'`, ctrlC, "0"},
		"a worker, quit":   {`ulimit -c 0; "$DJINN" space work s Job -- sh job`, ctrlBackslash, "0"},
		"a wait in a loop": {`for _ in 1 2; do "$DJINN" lock l --group ready -- true; done`, ctrlC, "130"},
	} {
		t.Run(name, func(t *testing.T) {
			sh, s := atTerminal(t, "echo ready; exec sleep 60")
			sh.run("space", "write", "s", "Job", "{}")
			s.press(c.line+"\n", "\n")
			s.press("", "ready") // With no server in its group, lock says so, and names the group.
			s.press(c.key, "prompt> ")
			s.press("echo status-$?\n", "status-"+c.status)
			sh.prints("1", "space", "count", "s")
			sh.run("lock", "l", "--wait", "0", "--", "true")
		})
	}
}

func TestAKilledCommandLeavesTheTerminalAsItFoundIt(t *testing.T) {
	_, s := atTerminal(t, "stty -echo; kill -s KILL $$")
	s.press(`"$DJINN" lock l -- sh job`+"\n", "prompt> ")
	s.press("stty -a\n", " echo ")
}

func TestHangingUpEndsTheCommandAndFreesTheLock(t *testing.T) {
	sh, s := atTerminal(t, busyJob)
	s.press(`sh -c '"$DJINN" lock l --lease 1h -- sh job; "$DJINN" lock l --lease 1h -- sleep 60'`+"\n", "ready")
	s.hangUp()
	sh.awaitJob("gone")
	sh.run("lock", "l", "--", "true")
	sh.run("lock", "l", "--", "true")
}

func TestCtrlZIsDroppedWhereNoShellCouldUndoIt(t *testing.T) {
	_, s := atTerminal(t, `echo ready; read word; echo "got-$word"`)
	s.press(`exec "$DJINN" lock l -- sh job`+"\n", "ready") // as under ssh -t
	s.press(ctrlZ, "^Z")
	s.press("one\n", "got-one")
}
