// Office runs a server, three devices and a controller that finds and uses
// them. They share this process, but meet only on the loopback, as they would on a LAN.
//
// Each is also a program of its own: with "djinn serve" running, try
// "go run ./examples/office/lamp" and then "djinn call lamp". Their code is in internal/office.
package main

import (
	"context"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/internal/demo"
	"github.com/djinn/djinn/examples/office/internal/office"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := demo.RunGroup(ctx, run); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, options ...djinn.Option) error {
	ctx, goHome := context.WithCancel(ctx)
	defer goHome()
	programs, ctx := errgroup.WithContext(ctx)
	for _, device := range []office.Program{office.Lamp, office.Thermostat, office.Printer} {
		programs.Go(func() error { return office.Run(ctx, device, options...) })
	}
	programs.Go(func() error {
		defer goHome()
		return office.Run(ctx, office.Controller, options...)
	})
	return programs.Wait()
}
