package main

import (
	"fmt"
	"io"
	"slices"
)

// A world is both devices and the registers that they share.
type world struct {
	devices     [2]device
	preferences [2]result
	flag        bool
}

// step lets device i do its next operation.
func (w world) step(i int) (next world, description string) {
	d := w.devices[i]
	var r result
	switch d.next {
	case writeOwn:
		w.preferences[i] = result{set: true, value: d.preference}
	case testAndSet:
		r.set, w.flag = w.flag, true
	case readOther:
		r = w.preferences[1-i]
	}
	w.devices[i] = d.after(r)
	return w, d.describe(r)
}

// A verdict holds the shortest schedule that breaks each property, or nil if
// none does.
type verdict struct {
	disagreement []string
	invalid      []string
	endless      []string // Ends with a step that can be repeated for ever.
	schedules    int
	mostSteps    int // By one device in one schedule.
}

// explore tries every interleaving for every pair of preferences. A crash needs
// no case of its own: it is a schedule in which a device takes no further step.
func explore(p protocol) verdict {
	var v verdict
	for _, a := range []bool{false, true} {
		for _, b := range []bool{false, true} {
			start := world{devices: [2]device{{protocol: p, name: "A", preference: a}, {protocol: p, name: "B", preference: b}}}
			v.visit([]world{start}, []string{fmt.Sprintf("A prefers %v and B prefers %v", a, b)}, [2]int{})
		}
	}
	return v
}

func (v *verdict) visit(path []world, schedule []string, steps [2]int) {
	w := path[len(path)-1]
	if slices.Contains(path[:len(path)-1], w) {
		keepShortest(&v.endless, schedule)
		v.schedules++
		return
	}
	a, b := w.devices[0], w.devices[1]
	if a.next == finished && b.next == finished {
		v.schedules++
		v.mostSteps = max(v.mostSteps, steps[0], steps[1])
		if a.decision != b.decision {
			keepShortest(&v.disagreement, schedule)
		}
	}
	for i, d := range w.devices {
		if d.next != finished {
			next, description := w.step(i)
			taken := steps
			taken[i]++
			v.visit(append(path, next), append(schedule, description), taken)
		} else if d.decision != a.preference && d.decision != b.preference {
			keepShortest(&v.invalid, schedule)
		}
	}
}

func keepShortest(best *[]string, schedule []string) {
	if *best == nil || len(schedule) < len(*best) {
		*best = slices.Clone(schedule)
	}
}

func printVerdicts(out io.Writer) {
	for _, p := range []protocol{attempt1, attempt2, solution} {
		v := explore(p)
		fmt.Fprintf(out, "%s: %d schedules\n", p, v.schedules)
		printProperty(out, "agreement", v.disagreement)
		printProperty(out, "validity", v.invalid)
		printProperty(out, "wait-freedom", v.endless)
		if v.endless != nil {
			fmt.Fprint(out, "      ... and so on for ever, if the other has crashed\n\n")
		} else {
			fmt.Fprintf(out, "      each device decides within %d steps of its own\n\n", v.mostSteps)
		}
	}
}

func printProperty(out io.Writer, name string, counterexample []string) {
	if counterexample == nil {
		fmt.Fprintf(out, "  %s holds\n", name)
		return
	}
	fmt.Fprintf(out, "  %s FAILS:\n", name)
	for _, line := range counterexample {
		fmt.Fprintf(out, "      %s\n", line)
	}
}
