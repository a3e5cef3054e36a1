// Office runs a server, three devices and a controller that finds and uses
// them. They share this process, but meet only on the loopback, as they would on a LAN.
//
// Each is also a program of its own: with "djinn serve" running, try
// "go run ./examples/office/lamp" and then "djinn call lamp". Their code is in internal/office.
package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
	"github.com/djinn/djinn/examples/office/internal/office"
)

const usage = `Office runs a server, a lamp, a thermostat, a printer and a controller that uses them.
They stay on the loopback, in a private group, unless --iface or --group says otherwise.

`

func main() {
	cmdline.Main(usage, "the lamp's `name` (default desk)", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		return demo.RunGroup(ctx, run)
	})
}

func run(ctx context.Context, options ...djinn.Option) error {
	ctx, goHome := context.WithCancel(ctx)
	defer goHome()
	programs, ctx := errgroup.WithContext(ctx)
	programs.Go(func() error { return office.Run(ctx, office.Lamp, cmdline.Name, options...) })
	programs.Go(func() error { return office.Run(ctx, office.Thermostat, "", options...) })
	programs.Go(func() error { return office.Run(ctx, office.Printer, "", options...) })
	programs.Go(func() error {
		defer goHome()
		return office.Run(ctx, office.Controller, cmdline.Name, options...)
	})
	return programs.Wait()
}
