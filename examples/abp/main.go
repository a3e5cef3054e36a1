// Abp sends a file between two devices over links that lose and duplicate.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/djinn/djinn/channel/abp"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
)

const usage = `Usage:
  abp [--send FILE]                       run both devices on the loopback
  abp --reorder 0.3                       ... and watch one bit fail
  abp --reorder 0.3 --variant sequenced   ... and sequence numbers succeed
  abp --channel NAME --send FILE          be the sending device
  abp --channel NAME --receive FILE       be the receiving device

`

// sampleSize is the size of the file that is sent when none is given.
const sampleSize = 128 << 10

var (
	name     = flag.String("channel", "", "the channel's `name`")
	sendPath = flag.String("send", "", "the `file` to send")
	savePath = flag.String("receive", "", "the `file` to write")
	config   abp.Config
)

func main() {
	flag.TextVar(&config.Variant, "variant", abp.OneBit, "one-bit, sequenced or bare-ack")
	flag.DurationVar(&config.Interval, "interval", 10*time.Millisecond, "the time between repeats")
	flag.Float64Var(&config.Faults.Loss, "loss", 0.3, "the chance that a datagram is lost")
	flag.Float64Var(&config.Faults.Duplication, "duplicate", 0.2, "the chance that it is doubled")
	flag.Float64Var(&config.Faults.Reordering, "reorder", 0, "the chance that it is overtaken")
	flag.DurationVar(&config.Faults.Delay, "delay", 0, "the longest that it is delayed")
	flag.Uint64Var(&config.Faults.Seed, "seed", 1, "the seed of those faults")
	cmdline.Main(usage, "this device's `name` in listings (default: after the channel)", func(ctx context.Context) error {
		if err := config.Faults.Validate(); err != nil {
			cmdline.Misused("%v", err)
		}
		switch {
		case *name == "":
			return demo.RunSite(ctx, runBoth)
		case (*sendPath == "") == (*savePath == ""):
			cmdline.Misused("--channel needs either --send or --receive")
		}
		if *sendPath != "" {
			config.Device = cmp.Or(cmdline.Name, *name+"-sender")
			return demo.RunDevice(ctx, send)
		}
		config.Device = cmp.Or(cmdline.Name, *name+"-receiver")
		config.Faults.Seed++ // The two directions should not suffer in step.
		return demo.RunDevice(ctx, receive)
	})
}

// runBoth runs each device as a process, with the flags that this one was given.
func runBoth(ctx context.Context, site *demo.Site) error {
	if *sendPath == "" {
		*sendPath = filepath.Join(site.Dir, "sample")
		sample := make([]byte, sampleSize)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sample) // It never fails.
		if err := os.WriteFile(*sendPath, sample, 0o600); err != nil {
			return err
		}
	}
	if *savePath == "" {
		*savePath = filepath.Join(site.Dir, "copy")
	}
	fmt.Printf("Variant %v. In each direction %.0f%% are lost, %.0f%% doubled and %.0f%% overtaken.\n",
		config.Variant, 100*config.Faults.Loss, 100*config.Faults.Duplication, 100*config.Faults.Reordering)
	start := func(device string, args ...string) (*demo.Device, error) {
		args = append(args, "--name="+cmp.Or(cmdline.Name, "demo")+"-"+device)
		return site.Start(func(line string) { fmt.Printf("%-9s %s\n", device+":", line) }, slices.Concat(os.Args[1:], args)...)
	}
	receiver, err := start("receiver", "--channel=demo", "--send=", "--receive="+*savePath)
	if err != nil {
		return err
	}
	sender, err := start("sender", "--channel=demo", "--receive=", "--send="+*sendPath)
	if err != nil {
		return err
	}
	select {
	case <-receiver.Done():
	case <-sender.Done():
		if err := sender.Wait(ctx); err != nil {
			return fmt.Errorf("the sender failed: %w", err)
		}
	}
	if receiver.Wait(ctx) != nil {
		return errors.New("the file did not arrive intact")
	}
	return sender.Wait(ctx)
}
