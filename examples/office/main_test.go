package main

import (
	"regexp"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestTheOfficeRunsAndEndsByItself(t *testing.T) {
	want := regexp.MustCompile(`^found the lamp "desk"
found the thermostat "wall"
found the printer "hp-3"
the lamp is on at 80%
(the room is at 18 °C
)*the room is at 19 °C
the room is at 20 °C
the room is at 21 °C
printed page 1 of 2
printed page 2 of 2
$`)
	if got := proc.Run(t, proc.Command(proc.Build(t, "examples/office"))); !want.MatchString(got) {
		t.Errorf("the office printed\n%s", got)
	}
}
