package reserve_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
)

func Example() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).
	if _, err := node.Register(ctx, lookup.Item{Types: []string{"scope"}, Name: "scope-1"}); err != nil {
		log.Panic(err)
	}

	r, err := reserve.Acquire(ctx, node, reserve.Request{Devices: []lookup.Template{lookup.Type("scope")}, As: "nightly-ci"})
	if err != nil {
		log.Panic(err)
	}
	work, cancel := r.Context(ctx) // ends if the scope goes, or the reservation is lost
	defer cancel()
	fmt.Println("measuring on", r.Items[0].Name, work.Err())
	fmt.Println(r.Release(ctx))
	// Output:
	// measuring on scope-1 <nil>
	// <nil>
}
