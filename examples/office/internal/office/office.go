// Package office holds the programs of the office example, one to a file.
package office

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// room is where every device of the example stands.
var room = lookup.Location{Room: "201"}

// A Program runs on a node until it is done, or ctx ends.
type Program func(ctx context.Context, node *djinn.Node) error

// Main runs program as a process of its own, in the group that the DJINN_* variables name.
func Main(program Program) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := Run(ctx, program); err != nil {
		log.Fatal(err)
	}
}

// Run runs program on a node of its own.
func Run(ctx context.Context, program Program, options ...djinn.Option) error {
	node, err := djinn.Join(ctx, options...)
	if err != nil {
		return err
	}
	defer node.Close() // which deregisters
	return program(ctx, node)
}

// offer registers item with its methods, and waits for ctx to end or for the registration to be lost for good.
func offer(ctx context.Context, node *djinn.Node, item lookup.Item, methods remote.Methods) error {
	registration, err := node.Register(ctx, item, djinn.Handler(methods))
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-registration.Done():
		return registration.Err()
	}
}
