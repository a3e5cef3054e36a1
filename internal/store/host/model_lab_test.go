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
// Mark and rollBack work on both. Mark is the moment of a backup, or the end of a
// survivor's log, and rollBack is the restore or recovery that returns to it.
type verb int

const (
	get verb = iota
	swap
	put
	take
	mark
	rollBack
)

type request struct {
	verb  verb
	value int
}

type response struct {
	value   int
	unknown bool
}

// A modelState is a queue. That of the register is at most one long.
type modelState struct {
	values, marked []int
	hasMark        bool
}

var storeModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		parts := make([][]porcupine.Operation, 2)
		for _, op := range history {
			if v := op.Input.(request).verb; v >= mark {
				parts[0], parts[1] = append(parts[0], op), append(parts[1], op)
			} else {
				parts[v/put] = append(parts[v/put], op)
			}
		}
		return parts
	},
	Init: func() any { return modelState{} },
	Equal: func(a, b any) bool {
		x, y := a.(modelState), b.(modelState)
		return x.hasMark == y.hasMark && slices.Equal(x.values, y.values) && slices.Equal(x.marked, y.marked)
	},
	Step: func(state, input, output any) (bool, any) {
		s, in, out := state.(modelState), input.(request), output.(response)
		first := 0
		if len(s.values) > 0 {
			first = s.values[0]
		}
		fits := out.unknown || out.value == first
		switch in.verb {
		case swap:
			s.values = []int{in.value}
		case put:
			fits, s.values = true, append(slices.Clone(s.values), in.value)
		case take:
			s.values = s.values[min(1, len(s.values)):]
		case mark:
			fits, s.marked, s.hasMark = true, s.values, true
		case rollBack:
			fits, s = s.hasMark, modelState{values: s.marked}
		}
		return fits, s
	},
}

// resolve narrows the operations that got no answer, each of which would double
// the search. Every value is written once. So a write took effect before its value
// was first seen, and one whose value was never seen, like a read, changes no answer.
func resolve(history []porcupine.Operation) (resolved []porcupine.Operation) {
	seen := map[int]int64{}
	for _, op := range history {
		if out := op.Output.(response); !out.unknown {
			seen[out.value] = min(op.Return, cmp.Or(seen[out.value], op.Return))
		}
	}
	for _, op := range history {
		if in := op.Input.(request); op.Output.(response).unknown && in.verb != take {
			if op.Return = seen[in.value]; op.Return == 0 {
				continue
			}
		}
		resolved = append(resolved, op)
	}
	return resolved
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
		"double take":                     {{put, 1, 0}, {take, 0, 1}, {take, 0, 1}},
		"lost write":                      {{put, 1, 0}, {take, 0, 0}},
		"loss from before the backup":     {{put, 1, 0}, {mark, 0, 0}, {put, 2, 0}, {rollBack, 0, 0}, {take, 0, 0}},
		"loss from after the restore":     {{mark, 0, 0}, {swap, 1, 0}, {rollBack, 0, 0}, {swap, 2, 0}, {get, 0, 0}},
		"loss with no restore":            {{mark, 0, 0}, {put, 1, 0}, {take, 0, 0}},
		"write that outlives its restore": {{mark, 0, 0}, {swap, 1, 0}, {rollBack, 0, 0}, {get, 0, 1}},
		"take undone twice":               {{put, 1, 0}, {mark, 0, 0}, {take, 0, 1}, {rollBack, 0, 0}, {take, 0, 1}, {take, 0, 1}},
		"stale read":                      {{swap, 1, 0}, {swap, 2, 1}, {get, 0, 1}},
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
