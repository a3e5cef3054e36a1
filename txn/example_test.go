package txn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

func Example() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).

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

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
