//go:build lab

package host_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// Get and swap work on a register, put and take on a queue. Zero is no value.
type verb int

const (
	get verb = iota
	swap
	put
	take
)

type request struct {
	verb  verb
	value int
}

type response struct {
	value   int
	unknown bool
}

// storeModel's state is a queue. That of the register is at most one long.
var storeModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		parts := make([][]porcupine.Operation, 2)
		for _, op := range history {
			part := op.Input.(request).verb / put
			parts[part] = append(parts[part], op)
		}
		return parts
	},
	Init:  func() any { return []int{} },
	Equal: func(a, b any) bool { return slices.Equal(a.([]int), b.([]int)) },
	Step: func(state, input, output any) (bool, any) {
		values, in, out := state.([]int), input.(request), output.(response)
		first := 0
		if len(values) > 0 {
			first = values[0]
		}
		fits := out.unknown || out.value == first
		switch in.verb {
		case swap:
			return fits, []int{in.value}
		case put:
			return true, append(slices.Clone(values), in.value)
		case take:
			return fits, values[min(1, len(values)):]
		default:
			return fits, values
		}
	},
}

// A hold is one grant of a lock. The holder had the right to it up to until.
type hold struct {
	token                 uint64
	asked, granted, until time.Duration
}

func checkHolds(holds []hold) error {
	holds = slices.SortedFunc(slices.Values(holds), func(a, b hold) int { return cmp.Compare(a.token, b.token) })
	var before hold // the latest times among all lower tokens
	for _, h := range holds {
		switch {
		case h.token == before.token:
			return fmt.Errorf("token %d was granted twice", h.token)
		case h.granted < before.asked:
			return fmt.Errorf("tokens fell: one below %d was asked for after its grant at %v", h.token, h.granted)
		case h.granted < before.until:
			return fmt.Errorf("a lease ended early: token %d was granted at %v, and an earlier one held until %v", h.token, h.granted, before.until)
		}
		before = hold{token: h.token, asked: max(before.asked, h.asked), until: max(before.until, h.until)}
	}
	return nil
}

func TestLabCheckersCatchPlantedFaults(t *testing.T) {
	type step struct {
		verb      verb
		sent, got int
	}
	for name, steps := range map[string][]step{
		"double take": {{put, 1, 0}, {take, 0, 1}, {take, 0, 1}},
		"lost write":  {{put, 1, 0}, {take, 0, 0}},
		"stale read":  {{swap, 1, 0}, {swap, 2, 1}, {get, 0, 1}},
	} {
		var history []porcupine.Operation
		for i, s := range steps {
			history = append(history, porcupine.Operation{
				Input: request{s.verb, s.sent}, Output: response{value: s.got}, Call: int64(2 * i), Return: int64(2*i + 1),
			})
		}
		if !porcupine.CheckOperations(storeModel, history[:len(history)-1]) || porcupine.CheckOperations(storeModel, history) {
			t.Errorf("a %s must be caught at its last step", name)
		}
	}
	first := hold{token: 5, asked: 1, granted: 2, until: 4}
	wantError(t, checkHolds([]hold{first, {token: 6, asked: 1, granted: 3}}), "ended early")
	wantError(t, checkHolds([]hold{first, {token: 4, asked: 5, granted: 6}}), "tokens fell")
	wantError(t, checkHolds([]hold{first, {token: 5, asked: 5, granted: 6}}), "twice")
}
