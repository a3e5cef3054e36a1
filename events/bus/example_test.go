package bus_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"log/slog"

	"github.com/djinn/djinn/server"
)

// onLoopback starts a server that keeps to this machine.
func onLoopback(ctx context.Context) *server.Server {
	s, err := server.Start(ctx, server.Config{
		Groups: []string{rand.Text()}, Interfaces: []string{"lo"}, Listen: "127.0.0.1:0",
		Memory: true, NoMulticast: true, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	return s
}

func Example() {
	ctx := context.Background()
	s := onLoopback(ctx)
	defer s.Close()
	b := s.Node().Bus() // or that of a node from djinn.Join

	type Reading struct{ C float64 }
	temperatures, err := b.Subscribe(ctx, "sensor.*.temp")
	if err != nil {
		log.Fatal(err)
	}
	if err := b.Publish(ctx, "sensor.hall.temp", Reading{C: 21.5}); err != nil {
		log.Fatal(err)
	}
	for m, err := range temperatures.Messages(ctx) {
		var r Reading
		if err == nil {
			err = m.Decode(&r)
		}
		fmt.Println(m.Subject, r.C, err)
		break
	}
	// Output: sensor.hall.temp 21.5 <nil>
}
