package mailbox_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/tuple"
)

func Example() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).

	box := node.Mailbox("valve-7")
	check(box.Create(ctx))
	_, err := box.Subscribe(ctx, "orders", mailbox.Space("plant", tuple.Where("valve=7")))
	check(err)

	// While the valve sleeps:
	check(node.Space("plant").Write(ctx, tuple.Must("Order", tuple.Fields{"valve": 7, "open": true})))

	// When it wakes:
	msg, err := box.Receive(ctx)
	check(err)
	fmt.Println(msg.Subscription, msg.Tuple)
	check(msg.Ack(ctx))
	// Output: orders Order{"open":true,"valve":7}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
