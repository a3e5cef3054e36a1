//go:build lab && linux

package main

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabAWorkerSaysOnceThatAReleasedStoreHasNoBackoff(t *testing.T) {
	for binary, warnings := range map[string]int{proc.BuildReleased(t, "cmd/djinn"): 1, proc.Build(t, "cmd/djinn"): 0} {
		t.Run("", func(t *testing.T) {
			sh := newShell(t)
			server := sh.command("serve", "--memory")
			server.Path = binary
			proc.Start(t, server).Stderr.Await("msg=serving")
			sh.run("space", "write", "s", "Job", "{}")
			worker := sh.start("space", "work", "s", "Job", "--attempts", "3", "--backoff", "10ms", "--until-empty", "--", "false")
			sh.ended(worker, statusDone, "3 failed attempts")
			if said := worker.Stderr.String(); strings.Count(said, "backing off needs a newer store") != warnings {
				t.Errorf("want %d warnings in:\n%s", warnings, said)
			}
		})
	}
}
