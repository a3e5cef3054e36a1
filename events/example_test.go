package events_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/remote"
)

func Example() {
	ctx := context.Background()
	type Reading struct{ Celsius float64 }

	readings := events.NewSource[Reading]("Readings")
	defer readings.Close()
	server := remote.NewServer(ctx, remote.ServerConfig{})
	defer server.Close()
	server.Handle("thermostat", readings.Methods())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server.Serve(listener)

	conn, err := remote.Dial(ctx, listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	sub, err := events.Subscribe[Reading](ctx, conn.Service("thermostat"), "Readings")
	if err != nil {
		log.Fatal(err)
	}
	defer sub.Close()

	if err := readings.Emit(Reading{21.5}); err != nil {
		log.Fatal(err)
	}
	for event, err := range sub.Events(ctx) {
		fmt.Println(event.Seq, event.Value.Celsius, err)
		break
	}
	// Output: 1 21.5 <nil>
}
