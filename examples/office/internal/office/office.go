// Package office holds the programs of the office example, one to a file.
package office

import (
	"context"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// room is where every device of the example stands.
var room = lookup.Location{Room: "201"}

// A Program runs on a node until it is done, or ctx ends. An empty name means its default.
type Program func(ctx context.Context, node *djinn.Node, name string) error

const joining = `
It joins the group of "djinn serve", on every interface, unless the flags or the DJINN_* variables say otherwise.

`

// Main runs program as a process of its own. The texts are for --help.
func Main(program Program, summary, nameUsage string) {
	cmdline.Main(summary+joining, nameUsage, func(ctx context.Context) error {
		return Run(ctx, program, cmdline.Name, cmdline.JoinOptions()...)
	})
}

// Run runs program on a node of its own.
func Run(ctx context.Context, program Program, name string, options ...djinn.Option) error {
	node, err := djinn.Join(ctx, options...)
	if err != nil {
		return err
	}
	defer node.Close() // which deregisters
	return program(ctx, node, name)
}

// offer registers item with its methods, and waits for ctx to end or for the registration to be lost for good.
func offer(ctx context.Context, node *djinn.Node, item lookup.Item, methods ...remote.Methods) error {
	registration, err := node.Register(ctx, item, djinn.Handler(methods...))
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
