//go:build unix

package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/proc"
)

// server starts one with a state directory of its own, and waits until it logs ready.
func (sh *shell) server(state, ready string, flags ...string) *proc.Process {
	sh.t.Helper()
	p := sh.with("DJINN_STATE=" + sh.path(state)).start(append([]string{"serve"}, flags...)...)
	p.Stderr.Await(ready)
	return p
}

// hinted returns the words of each command that text gives in quotes, without "djinn".
func hinted(text string) (commands [][]string) {
	for _, match := range regexp.MustCompile(`'djinn ([^']+)'`).FindAllStringSubmatch(text, -1) {
		commands = append(commands, strings.Fields(match[1]))
	}
	return commands
}

// refusal returns the message of a command that must fail with one that matches pattern.
func (sh *shell) refusal(status int, pattern string, args ...string) string {
	sh.t.Helper()
	p := sh.start(args...)
	sh.ended(p, status, pattern)
	return p.Stderr.String()
}

// awaitRole returns the servers that have a role, once there are n.
func (sh *shell) awaitRole(role admin.Role, n int, flags ...string) (found []admin.Member) {
	sh.t.Helper()
	proc.Eventually(sh.t, "servers in the role "+string(role), func() bool {
		var status admin.Status
		if err := json.Unmarshal([]byte(sh.run(append([]string{"cluster", "status", "--json"}, flags...)...)), &status); err != nil {
			sh.t.Fatal(err)
		}
		found = nil
		for _, m := range status.Members {
			if m.Role == role {
				found = append(found, m)
			}
		}
		return len(found) == n
	})
	return found
}

func TestTheStoreThatABackupCameFromGivesWayToItsRestore(t *testing.T) {
	sh := newShell(t)
	a := sh.server("a", "store started")
	sh.run("space", "write", "jobs", "Job", `{"n":1}`)
	sh.run("backup", "f")
	a.Stop()
	b := sh.server("b", "store started")
	sh.run("restore", "f")
	b.Stop()
	a = sh.server("a", "store started")
	sh.run("space", "write", "jobs", "Job", `{"n":2}`)
	holder := sh.start("lock", "door", "--lease", "1h", "--", "sh", "-c", "echo held; sleep 1000")
	holder.Stdout.Await("held")

	sh.server("b", "store started")
	sh.ended(holder, statusLost, "lost the lock door: .* given way to a later epoch")
	a.Stderr.Await("has stopped on .*djinn cluster retire")
	status, doctor := sh.start("cluster", "status"), sh.with("DJINN_TIMEOUT=2s").start("doctor")
	sh.ended(status, statusDone, `has stopped on \S+ \(127\S+\).* the one on \S+ \(127\S+\).*djinn cluster retire`)
	sh.ended(doctor, statusFailed, "")
	remedies := hinted(doctor.Stdout.String())
	if len(remedies) != 1 || !strings.Contains(status.Stdout.String(), "not settled") {
		t.Fatalf("doctor printed\n%s\nand status\n%s", doctor.Stdout, status.Stdout)
	}
	sh.prints(`retired store .*; tuples moved: 1`, remedies[0]...)
	sh.prints(`retired store .*; tuples moved: 0, and 1 before`, append(remedies[0], "--backup", "old")...)
	sh.prints("2", "space", "count", "jobs")
	sh.with("DJINN_TIMEOUT=2s").run("doctor")
	sh.run("restore", "--force", "old")
}

func TestTheHintsOfRestoreWork(t *testing.T) {
	sh := newShell(t).with("DJINN_STORE=render")
	impatient := sh.with("DJINN_TIMEOUT=1s")
	members := []*proc.Process{sh.server("a", "store started"), sh.server("b", "joined", "--join"), sh.server("c", "joined", "--join")}
	sh.run("space", "write", "jobs", "Job", `{"n":1}`)
	sh.run("backup", "f")

	sh.refusal(statusUsage, "remove all but one, restore, and add them again", "restore", "f")
	followers := sh.awaitRole(admin.Follower, 2)
	for _, m := range followers {
		sh.run("cluster", "remove", m.Addr)
	}
	sh.refusal(statusUsage, "--force allows that", "restore", "f")
	sh.run("restore", "f", "--force")
	for _, m := range followers {
		sh.run("cluster", "add", m.Addr)
	}
	sh.with("DJINN_TIMEOUT=2s").run("doctor")

	// The members are lost for good, and a spare is all that runs.
	sh.server("spare", "is a spare")
	sh.awaitRole(admin.Spare, 1)
	for _, p := range members {
		p.Stop()
	}
	doctor := impatient.start("doctor")
	hints := hinted(impatient.refusal(statusUnreachable, "no server keeps store .* with a new --state", "restore", "f"))
	if sh.ended(doctor, statusFailed, ""); len(hints) != 2 || !strings.Contains(doctor.Stdout.String(), "no server keeps store") {
		t.Fatalf("the hints are %q, and doctor printed\n%s", hints, doctor.Stdout)
	}
	plain := sh.with("DJINN_STORE=")
	plain.server("new", "store started", hints[0][1:]...)
	plain.run(strings.Fields(strings.Replace(strings.Join(hints[1], " "), "FILE", "f", 1))...)
	sh.prints("1", "space", "count", "jobs")

	// There is no store of that name at all.
	hints = hinted(impatient.with("DJINN_STORE=copy").refusal(statusUnreachable, "start one with", "restore", "f"))
	plain.server("copy", "store started", hints[0][1:]...)
	plain.prints("restored store copy.*", "restore", "f", "--store", "copy")
}

func TestTheHintsOfRecoverWork(t *testing.T) {
	sh := newShell(t)
	impatient := sh.with("DJINN_TIMEOUT=2s")
	sh.server("a", "store started")
	servers, ids := map[string]*proc.Process{}, map[string]string{}
	for _, state := range []string{"b", "c"} {
		servers[state] = sh.server(state, "store started", "--join")
		ids[state] = servers[state].Stderr.Await(`joined the store.* member=(\S+)`)[1]
	}
	survivor := sh.awaitRole(admin.Leader, 1)[0].ID.String()
	sh.run("space", "write", "jobs", "Job", `{"n":1}`)
	sh.run("backup", "f")

	servers["c"].Kill()
	hints := hinted(sh.refusal(statusUsage, "needs no recovery", "cluster", "recover", survivor))
	sh.run(append(hints[0], ids["c"])...)

	servers["b"].Kill()
	hints = hinted(impatient.refusal(statusUnreachable, "has no leader", "restore", "f", "--force"))
	sh.prints(`(?s).*djinn cluster recover SERVER.*`, hints[0]...)
	impatient.refusal(statusUnreachable, "name one that survives", "cluster", "recover", ids["b"])
	recovery := impatient.start("cluster", "recover", survivor)
	sh.ended(recovery, statusDone, "one member now")

	hints = hinted(recovery.Stderr.String())
	sh.server("d", "joined the store", hints[0][1:]...)
	sh.server("b", "stopped here for good")
	hints[1][len(hints[1])-1] = sh.awaitRole(admin.Spare, 1)[0].Addr
	sh.run(hints[1]...)
	sh.awaitRole(admin.Follower, 2)
	sh.prints("1", "space", "count", "jobs")
}
