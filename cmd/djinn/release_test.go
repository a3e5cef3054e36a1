//go:build unix

package main

import (
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestTheFirstReleaseRefusesLaterConditions(t *testing.T) {
	sh := newShell(t)
	for range 2 {
		serve := sh.with("DJINN_STATE="+t.TempDir()).command("serve", "--memory")
		serve.Path = proc.Releases[0].Build(t, "cmd/djinn")
		proc.Start(t, serve).Stderr.Await("serving")
	}
	sh.run("register", "scope", "--detach", "fw=1.10.2")
	sh.run("space", "write", "jobs", "Job", `{"fw":"1.10.2"}`)
	for _, condition := range []string{"fw:>=v1.9", "!fw?"} {
		for _, args := range [][]string{
			{"find", "scope"}, {"watch", "scope"}, {"space", "read", "jobs", "Job"}, {"space", "take", "jobs", "Job", "--wait", "forever"},
		} {
			sh.fails(statusUsage, "older Djinn, and must be upgraded", append(args, condition)...)
		}
	}
	sh.prints(".*1.10.2.*", "space", "take", "jobs")
}
