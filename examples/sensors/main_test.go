package main

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestTheSensorsRunAndEndByThemselves(t *testing.T) {
	const alarm = "alarm: kitchen is at 31.5 °C\n" // It overtakes whichever readings are still queued.
	const rest = `reading: hall is at 19.5 °C
reading: hall is at 20 °C
reading: kitchen is at 24 °C
reading: kitchen is at 31.5 °C
asked: kitchen is at 31.5 °C
asked: cellar has no thermometer
`
	got := proc.Run(t, proc.Command(proc.Build(t, "examples/sensors")))
	if before, after, found := strings.Cut(got, alarm); !found || before+after != rest {
		t.Errorf("the example printed\n%s", got)
	}
}
