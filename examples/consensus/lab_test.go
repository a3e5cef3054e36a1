//go:build lab

package main

import (
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabDevicesAgreeAlthoughOneIsKilled(t *testing.T) {
	l, program := lab.New(t), proc.Build(t, "examples/consensus")
	start := func(name, device string, args ...string) *proc.Process {
		return l.Host(device).Start(program, append(args, "--name", name, "--device", map[string]string{"a": "A", "b": "B"}[device])...)
	}
	const decision = `decides (\w+)`

	a, b := start("race", "a", "--prefer=true"), start("race", "b", "--prefer=false")
	l.Host("server").Start(proc.Build(t, "cmd/djinn"), "serve")
	if byA, byB := a.Stdout.Await(decision), b.Stdout.Await(decision); byA[1] != byB[1] {
		t.Errorf("%q, but %q", byA[0], byB[0])
	}

	for steps, want := range map[string]string{"1": "false", "2": "true"} {
		a := start("killed"+steps, "a", "--prefer=true", "--stall-after", steps)
		a.Stdout.Await(stalledLine)
		a.Kill()
		b := start("killed"+steps, "b", "--prefer=false")
		if got := b.Stdout.Await(decision); got[1] != want || b.Wait() != 0 {
			t.Errorf("with A killed after %s steps: %q", steps, got[0])
		}
	}

	again := start("race", "a", "--prefer=false")
	again.Stderr.Await("already taken part")
}
