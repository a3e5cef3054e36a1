package main

import (
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestAnAbortedTransferLeavesBothStoresAsTheyWere(t *testing.T) {
	const want = `alice pays bob 30: committed
  alice has 70 at north
  bob has 130 at south
alice pays bob 500: aborted: not enough money
  alice has 70 at north
  bob has 130 at south
alice pays bob 70: committed
  alice has 0 at north
  bob has 200 at south
`
	if got := proc.Run(t, proc.Command(proc.Build(t, "examples/bank"))); got != want {
		t.Errorf("the example printed\n%s", got)
	}
}
