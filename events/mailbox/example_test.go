package mailbox_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

func Example() {
	ctx := context.Background()
	node, stop := join(ctx)
	defer stop()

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

// join keeps an example to itself. On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).
func join(ctx context.Context) (node *djinn.Node, stop func()) {
	s, err := server.Start(ctx, server.Config{Listen: "127.0.0.1:0", NoMulticast: true, Memory: true, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	node, err = djinn.Join(ctx, djinn.IgnoreEnvironment(), djinn.Locator(s.Addr()), djinn.Interfaces("lo"), djinn.Timeout(time.Minute))
	check(err)
	return node, func() {
		node.Close()
		s.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
