// Package explore visits every state that a small system can reach, so that
// tests can check a protocol under all schedules.
package explore

import "slices"

// A Move is one thing that can happen next, and the state that it leads to.
type Move[S any] struct {
	Name string
	To   S
}

// A Graph holds the reachable states, nearest to the start first.
type Graph[S any] struct {
	States  []S
	arrival []arrival
	sources [][]int
}

// arrival is the move by which a state was first reached.
type arrival struct {
	from int
	name string
}

// All explores breadth first from start. States with the same key are one state.
func All[S any](start S, key func(S) string, moves func(S) []Move[S]) *Graph[S] {
	g := &Graph[S]{States: []S{start}, arrival: make([]arrival, 1), sources: make([][]int, 1)}
	seen := map[string]int{key(start): 0}
	for from := 0; from < len(g.States); from++ {
		for _, move := range moves(g.States[from]) {
			k := key(move.To)
			to, known := seen[k]
			if !known {
				to = len(g.States)
				seen[k] = to
				g.States = append(g.States, move.To)
				g.arrival = append(g.arrival, arrival{from, move.Name})
				g.sources = append(g.sources, nil)
			}
			g.sources[to] = append(g.sources[to], from)
		}
	}
	return g
}

// Find returns a shortest schedule that leads to a state that matches.
func (g *Graph[S]) Find(match func(S) bool) (schedule []string, found bool) {
	return g.schedule(slices.IndexFunc(g.States, match))
}

// Stuck returns a shortest schedule after which no goal can be reached.
func (g *Graph[S]) Stuck(goal func(S) bool) (schedule []string, found bool) {
	hopeful := make([]bool, len(g.States))
	var queue []int
	for i, state := range g.States {
		if goal(state) {
			hopeful[i] = true
			queue = append(queue, i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, from := range g.sources[queue[0]] {
			if !hopeful[from] {
				hopeful[from] = true
				queue = append(queue, from)
			}
		}
	}
	return g.schedule(slices.Index(hopeful, false))
}

func (g *Graph[S]) schedule(state int) (names []string, found bool) {
	for i := state; i > 0; i = g.arrival[i].from {
		names = append(names, g.arrival[i].name)
	}
	slices.Reverse(names)
	return names, state >= 0
}
