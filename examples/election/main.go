// Election elects a leader on a ring of devices, and again when the leader dies.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/channel/ring"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
)

const usage = `Usage:
  election                 run a ring on the loopback, kill its leader, and elect again
  election --ring NAME     be one device of a ring, until interrupted
  election --sweep         count messages for rings of up to 1,024, and draw them

`

const maxDevices = 64

var (
	ringName  = flag.String("ring", "", "the `name` of the ring to join")
	id        = flag.Int64("id", 0, "this device's ID (default random)")
	lease     = flag.Duration("lease", 2*time.Second, "how long a dead device holds up the ring")
	asJSON    = flag.Bool("json", false, "print this device's statuses as JSON")
	devices   = flag.Int("devices", 8, "how many devices to run on the loopback")
	sweeping  = flag.Bool("sweep", false, "draw messages against the size of the ring")
	chartPath = flag.String("out", "election.svg", "the `file` that --sweep draws")
	algorithm ring.Algorithm
)

func main() {
	flag.TextVar(&algorithm, "algorithm", ring.Phased, "phased or flooding")
	cmdline.Main(usage, "this device's `name` in listings (default: after its ID and ring)", func(ctx context.Context) error {
		switch {
		case *sweeping:
			return sweep(os.Stdout, *chartPath)
		case *ringName != "":
			return demo.RunDevice(ctx, runDevice)
		case *devices < 2 || *devices > maxDevices:
			cmdline.Misused("--devices must be from 2 to %d", maxDevices)
		}
		return demo.RunSite(ctx, runRing)
	})
}

func runDevice(ctx context.Context, node *djinn.Node) error {
	config := ring.Config{ID: *id, Algorithm: algorithm, Lease: *lease, Device: cmdline.Name, Trace: narrator()}
	if *asJSON {
		config.Trace = func(s ring.Status) { _ = json.NewEncoder(os.Stdout).Encode(s) }
	}
	member, err := ring.Join(ctx, node.Client, *ringName, config)
	if err != nil {
		return err
	}
	defer member.Close()
	// A real device would start and stop the leader's work in this loop.
	for _, err := range member.Watch(ctx) {
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// narrator returns a function that prints each step of an election once.
func narrator() func(ring.Status) {
	var last string
	return func(s ring.Status) {
		var step string
		switch {
		case s.Successor == 0:
			return
		case s.Role == ring.Leader:
			step = fmt.Sprintf("this device, %d, leads (it sent %d messages)", s.Leader, s.Messages)
		case s.Leader != 0:
			step = fmt.Sprintf("device %d leads (this one sent %d messages)", s.Leader, s.Messages)
		case s.Role == ring.Follower:
			step = "out of the running, and relaying"
		default:
			step = fmt.Sprintf("phase %d, sending %d to device %d", s.Phase, s.Value, s.Successor)
		}
		if line := fmt.Sprintf("epoch %d: %s", s.Epoch, step); line != last {
			fmt.Println(line)
			last = line
		}
	}
}
