package ring_test

import (
	"fmt"

	"github.com/djinn/djinn/channel/ring"
)

func ExampleAlgorithm_Simulate() {
	for _, algorithm := range []ring.Algorithm{ring.Flooding, ring.Phased} {
		for _, ids := range [][]int64{algorithm.BestOrder(8), algorithm.WorstOrder(8)} {
			leader, messages, _ := algorithm.Simulate(ids)
			fmt.Println(algorithm, ids, "elects", leader, "in", messages)
		}
	}
	// Output:
	// flooding [1 2 3 4 5 6 7 8] elects 8 in 15
	// flooding [8 7 6 5 4 3 2 1] elects 8 in 36
	// phased [1 2 3 4 5 6 7 8] elects 1 in 24
	// phased [1 5 2 7 3 6 4 8] elects 4 in 56
}
