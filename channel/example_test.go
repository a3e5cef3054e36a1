package channel_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/server"
)

func Example() {
	ctx := context.Background()
	srv, err := server.Start(ctx, server.Config{
		Interfaces: []string{"lo"}, Listen: "127.0.0.1:0", NoMulticast: true, Memory: true, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()
	node := srv.Node() // On a device, this comes from djinn.Join.

	in, err := channel.Listen(ctx, node.Client, "oven/orders", channel.Reliable)
	if err != nil {
		log.Fatal(err)
	}
	defer in.Close()

	out, err := channel.Dial(ctx, node.Client, "oven/orders")
	if err != nil {
		log.Fatal(err)
	}
	defer out.Close()
	if err := out.Send(ctx, []byte("bake")); err != nil {
		log.Fatal(err)
	}

	message, err := in.Receive(ctx)
	fmt.Println(string(message), err)
	// Output: bake <nil>
}
