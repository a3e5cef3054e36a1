package ring

import (
	"math/bits"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
)

// Bound returns the most messages that n devices send until the leader knows.
// Telling the others takes n more.
func (a Algorithm) Bound(n int) int {
	if a == Flooding {
		return n * (n + 1) / 2
	}
	return 2*n*(bits.Len(uint(n))-1) + n
}

// BestOrder returns the IDs 1 to n in an order that takes the fewest messages.
// Each device sends to the next in the list, and the last to the first.
func (a Algorithm) BestOrder(n int) []int64 {
	var ids []int64
	for id := range int64(n) {
		ids = append(ids, id+1)
	}
	return ids
}

// WorstOrder returns the IDs 1 to n in an order that takes Bound messages.
func (a Algorithm) WorstOrder(n int) []int64 {
	ids := a.BestOrder(n)
	if a == Flooding || n < 2 {
		slices.Reverse(ids)
		return ids
	}
	// Each of the high half stands between two low IDs, so it survives the
	// first phase; and the survivors are in their own worst order.
	low := n - n/2
	order := make([]int64, 0, n)
	for i, high := range a.WorstOrder(n / 2) {
		order = append(order, ids[i], high+int64(low))
	}
	return append(order, ids[n/2:low]...)
}

// Simulate runs an election in memory, on the code that devices run, among ids
// in ring order. It counts the messages until the leader knows, which is the
// same number under every schedule.
func (a Algorithm) Simulate(ids []int64) (leader int64, messages int, err error) {
	if err := a.check(); err != nil {
		return 0, 0, err
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(ids)))
	if len(ids) == 0 || len(distinct) < len(ids) || distinct[0] <= 0 {
		return 0, 0, fault.Invalidf("a ring needs one or more IDs, all positive and all different")
	}
	type delivery struct {
		from int
		vote vote
	}
	devices := make([]election, len(ids))
	inFlight := make([]delivery, len(ids))
	for i, id := range ids {
		inFlight[i].from = i
		devices[i], inFlight[i].vote = newElection(a, id)
	}
	for ; len(inFlight) > 0; inFlight = inFlight[1:] {
		from, v := inFlight[0].from, inFlight[0].vote
		if !v.Elected {
			messages++
		}
		to := (from + 1) % len(ids)
		if next, ok := devices[to].receive(v); ok {
			inFlight = append(inFlight, delivery{to, next})
		}
	}
	return devices[0].leader, messages, nil
}
