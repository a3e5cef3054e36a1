package space_test

import (
	"context"
	"fmt"
	"log"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func Example() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).

	type Job struct{ Frame int }
	type Image struct{ Frame, Pixels int }
	render := node.Space("render")
	jobs := space.Of[Job](render)
	check(jobs.Write(ctx, Job{700}, Job{7}))

	// A worker. If it died before Ack, the job would go to another.
	claim, err := jobs.Claim(ctx, tuple.Where("frame<100"))
	check(err)
	check(claim.Ack(ctx, Image{claim.Value.Frame, 640 * 480}))

	fmt.Println(space.Of[Image](render).Take(ctx, tuple.Template{}))
	// Output: {7 307200} <nil>
}

func ExampleLock() {
	ctx := context.Background()
	group := djinntest.New()
	defer group.Close()
	node := group.Join() // On a LAN, run "djinn serve" anywhere and call djinn.Join(ctx).

	lock, err := node.Lock(ctx, "oscilloscope", space.As("bench 3"))
	check(err)
	held, cancel := lock.Context(ctx) // ends if the lock is lost
	defer cancel()

	holder, err := node.Store().Holder(held, "oscilloscope")
	check(err)
	fmt.Println(holder.Name, holder.Token == lock.Token())
	check(lock.Unlock(ctx))
	// Output: bench 3 true
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
