package djinntest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/lookup"
)

func Example() {
	group := djinntest.New() // A test calls djinntest.Start(t), and need not close it.
	defer group.Close()
	device, client := group.Join(), group.Join()

	ctx := context.Background()
	if _, err := device.Register(ctx, lookup.Item{Types: []string{"printer"}, Name: "hp-3"}, lookup.Port("ipp", 631)); err != nil {
		log.Fatal(err)
	}
	printers, err := client.Await(ctx, lookup.Type("printer"), 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(printers[0].Name, printers[0].Addrs("ipp"))
	// Output: hp-3 [127.0.0.1:631]
}
