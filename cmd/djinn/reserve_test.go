//go:build unix

package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// plugIn registers a device whose type is its name up to the dash, and waits until it is listed.
func (sh *shell) plugIn(name string, attributes ...string) *proc.Process {
	kind, _, _ := strings.Cut(name, "-")
	p := sh.start(append([]string{"register", kind, "--name", name, "--port", "5025"}, attributes...)...)
	sh.run("find", kind, "name="+name, "--wait", "20s")
	return p
}

// politeJob prints "held", and "stopped" after SIGTERM.
const politeJob = `trap 'echo stopped; exit' TERM; echo held; sleep 30 & wait`

func TestReserveRunsACommandOnEachDeviceAskedFor(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.plugIn("scope-1", "bw=100")
	sh.plugIn("scope-2", "bw=500")
	sh.plugIn("psu-1")
	sh.prints(`scope-2 \S+:5025 [-0-9a-f]{36} \d+ \{"id":.*"bw":"500".*\n`,
		"reserve", "scope", "bw>=500", "--", "sh", "-c", `echo "$DJINN_NAME $DJINN_ADDR $DJINN_ID $DJINN_FENCE $DJINN_ITEM"`)
	sh.prints(`scope-2 psu-1 scope-1\n`, "reserve", "scope", "+", "psu", "+", "scope", "bw<500", "--", "sh", "-c", `echo $DJINN_NAME_1 $DJINN_NAME_2 $DJINN_NAME_3`)
	sh.fails(42, "^$", "reserve", "scope", "--count", "2", "--", "sh", "-c", `test $DJINN_NAME_2 = scope-2 && exit 42`)
	sh.fails(statusNoMatch, "too few devices match", "reserve", "scope", "--count", "3", "--wait", "0", "--", "true")
	sh.fails(statusNoMatch, "gave up.*nothing matches dmm", "reserve", "dmm", "--wait", "2s", "--", "true")
	for _, args := range [][]string{
		{"scope"}, {"--", "true"}, {"", "--", "true"}, {"scope", "+", "--", "true"}, {"scope", "--for", "1h", "--", "true"},
		{"scope", "--extend", "scope-1", "--for", "1h"}, {"dmm", "--", "no-such-program"}, {"scope", "--count", "65", "--", "true"},
	} {
		sh.fails(statusUsage, ".", append([]string{"reserve"}, args...)...)
	}
}

func TestReserveEndsTheCommandWhenTheDeviceGoes(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	scope := sh.plugIn("scope-1")
	holder := sh.start("reserve", "scope", "--as", "nightly", "--lease", "1h", "--", "sh", "-c", politeJob)
	holder.Stdout.Await("held")
	next := sh.start("reserve", "scope", "--as", "alice", "--", "true")
	next.Stderr.Await("waiting, number 1 in line: scope-1 is held by nightly on ")
	sh.prints(`LOCK +STATE +NAME +HOST +SINCE.*\nscope-1 +held +nightly .*\nscope +waiting \(1\) +alice .*\n`, "locks")
	scope.Stop()
	sh.ended(holder, statusLost, `scope-1 has gone \(cancelled`)
	holder.Stdout.Await("stopped")
	sh.plugIn("scope-1")
	sh.ended(next, statusDone, "")
}

func TestFindShowsBookingsUntilTheyAreUnlocked(t *testing.T) {
	sh := newShell(t)
	server := sh.serve("--memory")
	sh.plugIn("scope-1")
	sh.plugIn("scope-2")
	sh.prints(`NAME +ADDRESS +ID +UNTIL\nscope-1 .*\n`, "reserve", "scope", "--for", "2d", "--as", "calibration")
	sh.prints(`.*"name":"scope-2".*\n`, "find", "scope", "--free", "--json")
	sh.fails(statusNoMatch, "every match is reserved", "find", "scope", "name=scope-1", "--free")
	for _, c := range []struct{ flag, shown string }{{"--json=false", "calibration on "}, {"--json", `"reserved":{"lock":"device:`}} {
		// On a busy machine find may not wait for the store's answer.
		proc.Eventually(t, "find to show the holder", func() bool { return strings.Contains(sh.run("find", "scope", c.flag), c.shown) })
	}
	sh.prints(`scope-1: calibration on \S+\nscope-2: free\n`, "find", "scope", "--format", `{{.Name}}: {{.Reserved | default "free"}}`)
	sh.prints(`LOCK .*\nscope-1 +booked .*\n`, "locks", "scope-1")
	sh.prints(``, "locks", "scope-2")
	sh.prints(`.*"state":"booked".*\n`, "reserve", "--extend", "scope-1", "--for", "1h", "--json")
	waiting := sh.start("find", "scope", "name=scope-1", "--free", "--wait", "forever")
	sh.prints(`took scope-1 from calibration on \S+\n`, "unlock", "scope-1")
	sh.ended(waiting, statusDone, "")
	sh.fails(statusNoMatch, "nobody holds", "unlock", "scope-1")

	server.Stop()
	sh.prints(`(.*\n){2}`, "find", "scope", "--json")
	sh.fails(statusUnreachable, "cannot tell what is reserved", "find", "scope", "--free")
	sh.fails(statusUnreachable, "cannot tell what is reserved", "find", "scope", "--format", "{{.Reserved}}")
}

func TestFindSaysWhenTheStoreIsDown(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory", "--no-store")
	sh.plugIn("scope-1")
	sh.ended(sh.start("find", "scope"), statusDone, "^$")
	store := sh.serve("--memory")
	sh.run("reserve", "scope", "--for", "1h")
	store.Stop()
	proc.Eventually(t, "find to mention the store", func() bool {
		p := sh.start("find", "scope")
		return p.Wait() == statusDone && strings.Contains(p.Stderr.String(), "reservations are not shown: the store is down")
	})
}

func TestANestedReserveIsRefusedIfItCouldNeverBeServed(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.plugIn("scope-1")
	sh.plugIn("psu-1")
	sh.prints(`psu-1\n`, "reserve", "scope", "--", "sh", "-c", `"$DJINN" reserve psu -- printenv DJINN_NAME`)
	sh.fails(statusUsage, `scope-1 is reserved by the job that .* ask for both at once.*\n.*scope \+ psu`,
		"reserve", "scope", "--", "sh", "-c", `"$DJINN" reserve psu -- "$DJINN" reserve scope -- true`)
	sh.fails(statusNoMatch, "l is held by the job that this command is part of", "lock", "l", "--", "sh", "-c", `"$DJINN" lock l --wait 1s -- true`)
}

func TestUnlockEndsTheHolderAndWaitsForIt(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	holder := sh.start("lock", "l", "--as", "nightly", "--lease", "1h", "--", "sh", "-c", politeJob)
	holder.Stdout.Await("held")
	next := sh.start("lock", "l", "--", "true")
	next.Stderr.Await("waiting, number 1 in line: l is held by nightly on ")
	holder.Signal(syscall.SIGSTOP)
	sh.prints(`took l from nightly on \S+; it is free once that has stopped, and by .* at the latest\n`, "unlock", "l")
	next.Stderr.Await("l was taken from nightly on .*, whose lease has yet to end")
	holder.Signal(syscall.SIGCONT)
	sh.ended(holder, statusLost, "lost the lock l: it was unlocked by force")
	holder.Stdout.Await("stopped")
	sh.ended(next, statusDone, "")
}
