package djinn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

type Level struct{ Percent int }

type State struct {
	On      bool
	Percent int
}

func Example() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).

	// The lamp's side.
	methods := remote.Methods{
		"On": remote.Func(func(_ context.Context, level Level) (State, error) {
			return State{On: true, Percent: level.Percent}, nil
		}),
	}
	item := lookup.Item{Types: []string{"lamp"}, Name: "desk", Attributes: tuple.Of(lookup.Location{Room: "201"})}
	if _, err := node.Register(ctx, item, djinn.Handler(methods)); err != nil {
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
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).
	printer, err := node.Register(ctx, lookup.Item{Types: []string{"printer"}, Name: "hp-3"}, lookup.Port("tcp", 631))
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
