package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"text/tabwriter"

	"github.com/djinn/djinn/channel/ring"
)

const (
	largestRing  = 1024
	randomOrders = 20
)

// A series is the cost of one algorithm with one kind of ID order, for each of sweepSizes.
type series struct {
	algorithm ring.Algorithm
	order     string
	messages  []int
}

// sweepSizes holds the powers of two and the sizes halfway between them.
func sweepSizes() []int {
	var sizes []int
	for n := 2; n < largestRing; n *= 2 {
		sizes = append(sizes, n, n+n/2)
	}
	return append(sizes, largestRing)
}

// measure counts messages by running every election.
func measure() ([]series, error) {
	var all []series
	for _, algorithm := range []ring.Algorithm{ring.Flooding, ring.Phased} {
		random := rand.New(rand.NewPCG(1, 0))
		shuffled := func(n int) []int64 {
			ids := algorithm.BestOrder(n)
			random.Shuffle(n, func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			return ids
		}
		for _, order := range []struct {
			name string
			ids  func(n int) []int64
			runs int
		}{{"worst", algorithm.WorstOrder, 1}, {"random", shuffled, randomOrders}, {"best", algorithm.BestOrder, 1}} {
			s := series{algorithm: algorithm, order: order.name}
			for _, n := range sweepSizes() {
				total := 0
				for range order.runs {
					_, messages, err := algorithm.Simulate(order.ids(n))
					if err != nil {
						return nil, err
					}
					total += messages
				}
				s.messages = append(s.messages, (total+order.runs/2)/order.runs)
			}
			all = append(all, s)
		}
	}
	return all, nil
}

// sweep prints the counts and the orders that give each extreme, and draws the counts in a file.
func sweep(out io.Writer, path string) error {
	all, err := measure()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "N\t")
	for _, s := range all {
		fmt.Fprintf(table, "%v %s\t", s.algorithm, s.order)
	}
	for i, n := range sweepSizes() {
		fmt.Fprintf(table, "\n%d\t", n)
		for _, s := range all {
			fmt.Fprintf(table, "%d\t", s.messages[i])
		}
	}
	fmt.Fprintln(table)
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nThe extremes for 8 devices, each sending to the next:")
	for _, a := range []ring.Algorithm{ring.Flooding, ring.Phased} {
		fmt.Fprintf(out, "  %-8v best %v, worst %v\n", a, a.BestOrder(8), a.WorstOrder(8))
	}
	if err := os.WriteFile(path, chart(all), 0o644); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nDrew", path)
	return nil
}
