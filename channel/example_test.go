package channel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/djinntest"
)

func Example() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).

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
