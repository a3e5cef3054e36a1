// Consensus shows what two devices can and cannot agree on with shared
// registers: first under every schedule, and then live.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
)

const usage = `Usage:
  consensus                                          explore, then run live on the loopback
  consensus --name NAME --device A --prefer=true     be one of the two devices

`

var (
	deviceName = flag.String("device", "", "which device this is: A or B")
	preference = flag.Bool("prefer", false, "this device's preference")
	chosen     = flag.String("protocol", string(solution), "attempt1, attempt2 or solution")
	stallAfter = flag.Int("stall-after", -1, "stand still after this many `steps`, to be killed")
)

func main() {
	cmdline.Main(usage, "the `name` of the decision, which serves once", func(ctx context.Context) error {
		d := device{protocol: protocol(*chosen), name: *deviceName, preference: *preference}
		switch {
		case d.name == "" && !d.preference:
			printVerdicts(os.Stdout)
			return demo.RunSite(ctx, runLive)
		case cmdline.Name == "" || d.name != "A" && d.name != "B":
			cmdline.Misused("a device needs --name, and --device A or B")
		case !slices.Contains([]protocol{attempt1, attempt2, solution}, d.protocol):
			cmdline.Misused("no protocol is called %q", d.protocol)
		}
		return demo.RunDevice(ctx, func(ctx context.Context, node *djinn.Node) error {
			return runDevice(ctx, d, newRegisters(node.Space("consensus"), cmdline.Name, d.name))
		})
	})
}

// runLive runs the solution three times, with each device a process.
func runLive(ctx context.Context, site *demo.Site) error {
	for i, run := range []struct {
		title string
		steps int // That A takes before it is killed.
	}{
		{"both devices run at once", -1},
		{"A is killed before its test-and-set", 1},
		{"A is killed on winning the test-and-set, before it can act", 2},
	} {
		fmt.Printf("Live: %s\n", run.title)
		if err := runPair(ctx, site, fmt.Sprint("--name=", cmp.Or(cmdline.Name, "run"), i), run.steps); err != nil {
			return err
		}
	}
	return nil
}

func runPair(ctx context.Context, site *demo.Site, nameFlag string, steps int) error {
	stalled := make(chan struct{})
	heard := func(line string) {
		if line == stalledLine {
			close(stalled)
		} else {
			fmt.Println("   ", line)
		}
	}
	a, err := site.Start(heard, nameFlag, "--device=A", "--prefer=true", fmt.Sprint("--stall-after=", steps))
	if err != nil {
		return err
	}
	if steps >= 0 {
		select {
		case <-stalled:
		case <-a.Done():
			return errors.New("device A ended before it could be killed")
		}
		a.Kill()
		fmt.Println("    A is killed")
	}
	b, err := site.Start(heard, nameFlag, "--device=B", "--prefer=false")
	if err != nil {
		return err
	}
	if err := b.Wait(ctx); err != nil || steps >= 0 {
		return err
	}
	return a.Wait(ctx)
}
