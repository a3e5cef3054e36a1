// Office runs a server, three devices and a controller that finds and uses
// them. They share this process, but meet only on the loopback, as they would on a LAN.
//
// Each is also a program of its own: with "djinn serve" running, try
// "go run ./examples/office/lamp" and then "djinn call lamp". Their code is in internal/office.
package main

import (
	"context"
	"crypto/rand"
	"log"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/office/internal/office"
	"github.com/djinn/djinn/server"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	// A group and a state directory of its own keep the example apart from anything else here.
	group := "office-" + rand.Text()[:8]
	state, err := os.MkdirTemp("", "office")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)

	s, err := server.Start(ctx, server.Config{
		Groups: []string{group}, Interfaces: []string{"lo"}, Listen: "127.0.0.1:0",
		State: state, Memory: true, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer s.Close()

	options := []djinn.Option{djinn.IgnoreEnvironment(), djinn.Group(group), djinn.Interfaces("lo"), djinn.State(state)}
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
