package status_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/status"
)

func ExampleCheck() {
	ctx := context.Background()
	hub, err := server.Start(ctx, server.Config{Memory: true, Interfaces: []string{"lo"}, NoMulticast: true, Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer hub.Close()
	node := hub.Node()

	scope, err := node.Register(ctx, lookup.Item{Types: []string{"scope"}, Name: "bench-2"}, lookup.RandomID())
	if err != nil {
		log.Panic(err)
	}
	_ = scope.CloseBecause("overheated")

	report, err := status.Check(ctx, node)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("missing:", report.Missing[0].Item.Name)

	night, err := lookup.ReadHistory(ctx, node.Client, lookup.Type("scope"), lookup.HistoryOptions{Since: time.Now().Add(-12 * time.Hour)})
	if err != nil {
		log.Panic(err)
	}
	for _, event := range night.Events {
		if event.Kind == lookup.Removed {
			fmt.Println(event.Item.Name, event.Reason, event.Detail)
		}
	}
	// Output:
	// missing: bench-2
	// bench-2 cancelled overheated
}
