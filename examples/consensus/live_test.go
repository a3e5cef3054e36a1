package main

import (
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestOneCommandExploresAndRunsLive(t *testing.T) {
	run := proc.Start(t, proc.Command(proc.Build(t, "examples/consensus"), "--iface", "lo"))
	for _, line := range []string{"^attempt1", "agreement FAILS", "^attempt2", "wait-freedom FAILS", "^solution", "wait-freedom holds", "^Live: both"} {
		run.Stdout.Await(line)
	}
	const decision = `([AB]) .*decides (\w+)`
	if one, other := run.Stdout.Await(decision), run.Stdout.Await(decision); one[1] == other[1] || one[2] != other[2] {
		t.Errorf("%q and %q", one[0], other[0])
	}
	for _, line := range []string{"^ +A is killed", "B wins .* decides false", "A wins", "^ +A is killed", "B reads .* decides true"} {
		run.Stdout.Await(line)
	}
	if status := run.Wait(); status != 0 {
		t.Errorf("status %d", status)
	}
}
