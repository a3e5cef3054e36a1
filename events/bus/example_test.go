package bus_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn/djinntest"
)

func Example() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	b := group.Join().Bus() // or that of a node from djinn.Join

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
