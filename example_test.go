package djinn_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

type Level struct{ Percent int }

type State struct {
	On      bool
	Percent int
}

// joinPrivateServer keeps an example to itself. On a LAN, run "djinn serve"
// anywhere and call djinn.Join(ctx) with no options.
func joinPrivateServer(ctx context.Context) (node *djinn.Node, stop func()) {
	s, err := server.Start(ctx, server.Config{Listen: "127.0.0.1:0", NoMulticast: true, Memory: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	node, err = djinn.Join(ctx, djinn.IgnoreEnvironment(), djinn.Locator(s.Addr()), djinn.Interfaces("lo"))
	if err != nil {
		log.Fatal(err)
	}
	return node, func() {
		node.Close()
		s.Close()
	}
}

func Example() {
	ctx := context.Background()
	node, stop := joinPrivateServer(ctx)
	defer stop()

	// The lamp's side.
	methods := remote.Methods{
		"On": remote.Func(func(_ context.Context, level Level) (State, error) {
			return State{On: true, Percent: level.Percent}, nil
		}),
	}
	item := lookup.Item{Types: []string{"lamp"}, Name: "desk", Attributes: tuple.Of(lookup.Location{Room: "201"})}
	if _, err := node.Register(ctx, item, djinn.Handler(methods), lookup.RandomID()); err != nil {
		log.Fatal(err)
	}

	// Any other program's side.
	lamps := lookup.Type("lamp").Where("Location.room=201")
	state, err := remote.Call[State](ctx, node.Service(lamps), "On", Level{80})
	fmt.Println(state, err)
	// Output: {true 80} <nil>
}

func Example_watch() {
	ctx := context.Background()
	node, stop := joinPrivateServer(ctx)
	defer stop()
	printer, err := node.Register(ctx, lookup.Item{Types: []string{"printer"}, Name: "hp-3"}, lookup.Port("tcp", 631), lookup.RandomID())
	if err != nil {
		log.Fatal(err)
	}

	for event, err := range node.Watch(ctx, lookup.Type("printer")) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Kind {
		case lookup.Added:
			fmt.Println(event.Item.Name, "is at", event.Item.Addrs("tcp"))
		case lookup.Synced:
			printer.Close()
		case lookup.Removed:
			fmt.Println(event.Item.Name, "was", event.Reason)
			return
		}
	}
	// Output:
	// hp-3 is at [127.0.0.1:631]
	// hp-3 was cancelled
}
