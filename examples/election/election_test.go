package main

import (
	"bytes"
	"encoding/xml"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestOneCommandElectsKillsAndElectsAgain(t *testing.T) {
	for _, algorithm := range []string{"phased", "flooding"} {
		t.Run(algorithm, func(t *testing.T) {
			t.Parallel()
			run := proc.Start(t, proc.Command(proc.Build(t, "examples/election"), "--devices=5", "--algorithm", algorithm))
			elected := func(devices string) string {
				run.Stdout.Await(`round 2: \d sends \d`)
				found := run.Stdout.Await(`^Device (\d) leads ` + devices + ` devices after (\d+) messages \(the bound is (\d+)\)`)
				messages, _ := strconv.Atoi(found[2])
				if bound, _ := strconv.Atoi(found[3]); messages > bound {
					t.Error(found[0])
				}
				return found[1]
			}
			first := elected("5")
			run.Stdout.Await(`^Killing device ` + first)
			if second, status := elected("4"), run.Wait(); second == first || status != 0 {
				t.Errorf("%s leads after %s; status %d", second, first, status)
			}
		})
	}
}

func TestDeviceThatCannotStartEndsTheRun(t *testing.T) {
	run := proc.Start(t, proc.Command(proc.Build(t, "examples/election"), "--devices=2", "--lease=1ms"))
	run.Stderr.Await("too short")
	run.Stderr.Await(`device \d has stopped`)
	if status := run.Wait(); status != 1 {
		t.Errorf("status %d", status)
	}
}

func TestDocsShowWhatSweepDraws(t *testing.T) {
	path := filepath.Join(t.TempDir(), "election.svg")
	out := proc.Run(t, proc.Command(proc.Build(t, "examples/election"), "--sweep", "--out", path))
	if !strings.Contains(out, "524800") || !strings.Contains(out, "worst [1 5 2 7 3 6 4 8]") {
		t.Errorf("printed:\n%s", out)
	}
	drawn, _ := os.ReadFile(path)
	var svg struct {
		Lines []struct{} `xml:"polyline"`
	}
	if err := xml.Unmarshal(drawn, &svg); err != nil || len(svg.Lines) != 6 {
		t.Errorf("%d lines, %v", len(svg.Lines), err)
	}
	if shown, err := os.ReadFile("../../docs/election.svg"); !bytes.Equal(drawn, shown) {
		t.Errorf("docs/election.svg is out of date (%v): go run ./examples/election --sweep --out docs/election.svg", err)
	}
}
