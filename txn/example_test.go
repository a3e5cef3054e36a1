package txn_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

func Example() {
	ctx := context.Background()
	node, stop := join(ctx)
	defer stop()

	type Crate struct{ Number int }
	dock, shelf := space.Of[Crate](node.Space("dock")), space.Of[Crate](node.Space("shelf"))
	check(dock.Write(ctx, Crate{12}))

	// Whatever crashes, the crate is in exactly one of the two spaces.
	check(node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
		crate, err := dock.In(tx).Take(ctx, tuple.Where("number=12"))
		if err != nil {
			return err
		}
		return shelf.In(tx).Write(ctx, crate)
	}))

	fmt.Println(dock.Count(ctx))
	fmt.Println(shelf.Count(ctx))
	// Output:
	// 0 <nil>
	// 1 <nil>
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
