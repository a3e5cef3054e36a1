package main

import (
	"slices"
	"testing"
)

func TestFirstAttemptBreaksOnlyAgreement(t *testing.T) {
	want := []string{
		"A prefers false and B prefers true",
		"A writes its preference, false",
		"A finds the other's preference unwritten, and decides false",
		"B writes its preference, true",
		"B reads the other's preference, false, and decides true",
	}
	if v := explore(attempt1); !slices.Equal(v.disagreement, want) || v.invalid != nil || v.endless != nil {
		t.Errorf("%+v", v)
	}
}

func TestSecondAttemptBreaksOnlyWaitFreedom(t *testing.T) {
	want := []string{
		"A prefers false and B prefers false",
		"A writes its preference, false",
		"A finds the other's preference unwritten",
	}
	if v := explore(attempt2); !slices.Equal(v.endless, want) || v.invalid != nil || v.disagreement != nil {
		t.Errorf("%+v", v)
	}
}

func TestSolutionHasAllThreeProperties(t *testing.T) {
	// Either device can win. Its two steps and the loser's write then come in
	// three orders, for each of four pairs of preferences.
	v := explore(solution)
	if v.disagreement != nil || v.invalid != nil || v.endless != nil || v.mostSteps != 3 || v.schedules != 2*3*4 {
		t.Errorf("%+v", v)
	}
}

func TestExplorerCatchesAnInvalidDecision(t *testing.T) {
	// A skips its write, so B can lose to a preference that it cannot read.
	start := world{devices: [2]device{
		{protocol: solution, preference: true, next: testAndSet},
		{protocol: solution, preference: true},
	}}
	var v verdict
	if v.visit([]world{start}, nil, [2]int{}); v.invalid == nil {
		t.Errorf("%+v", v)
	}
}
