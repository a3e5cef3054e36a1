// Sensors shows the subject bus: thermometers publish, a monitor takes alarms
// before readings, and a request asks one room for its value.
//
// It runs a server of its own on the loopback. With -join it uses the group that
// the flags or the DJINN_ variables name instead, so that "djinn sub 'sensor.>'" can watch.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
)

// A Reading is the fields of a message about one room.
type Reading struct {
	Room string
	C    float64
}

const tooHot = 30

const usage = `Sensors shows the subject bus. It runs a server of its own, on the loopback
and in a private group, unless --iface or --group says otherwise.

`

func main() {
	join := flag.Bool("join", false, "use a running server")
	cmdline.Main(usage, "the `name` of the room that overheats (default kitchen)", func(ctx context.Context) error {
		if strings.ContainsAny(cmdline.Name, ".*> ") {
			cmdline.Misused("--name is part of a subject, so it must be one word")
		}
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		if *join {
			return run(ctx, cmdline.JoinOptions()...)
		}
		return demo.RunGroup(ctx, run)
	})
}

func run(ctx context.Context, options ...djinn.Option) error {
	sensors, err := djinn.Join(ctx, options...)
	if err != nil {
		return err
	}
	defer sensors.Close()
	desk, err := djinn.Join(ctx, options...)
	if err != nil {
		return err
	}
	defer desk.Close()

	hotRoom := cmp.Or(cmdline.Name, "kitchen")
	queues, err := monitor(ctx, desk.Bus())
	if err != nil {
		return err
	}
	err = errors.Join(
		thermometer(ctx, sensors.Bus(), "hall", 19.5, 20),
		thermometer(ctx, sensors.Bus(), hotRoom, 24, 31.5))
	if err != nil {
		return err
	}
	for range 5 { // four readings and an alarm
		if err := queues.Dispatch(ctx); err != nil {
			return err
		}
	}
	return errors.Join(ask(ctx, desk.Bus(), hotRoom), ask(ctx, desk.Bus(), "cellar"))
}

// monitor listens for readings and alarms. Whenever both are waiting, alarms go first.
func monitor(ctx context.Context, b *bus.Client) (*bus.QueueGroup, error) {
	show := func(kind string) func(bus.Message, error) {
		return func(m bus.Message, err error) {
			var r Reading
			if err == nil {
				err = m.Decode(&r)
			}
			if err != nil {
				fmt.Println(kind, err)
				return
			}
			fmt.Printf("%s: %s is at %v °C\n", kind, r.Room, r.C)
		}
	}
	urgent, routine := bus.NewQueue(10), bus.NewQueue(1)
	if _, err := b.ListenOn(ctx, urgent, "alarm.>", show("alarm")); err != nil {
		return nil, err
	}
	_, err := b.ListenOn(ctx, routine, "sensor.*.temp", show("reading"))
	return bus.NewQueueGroup(urgent, routine), err
}

// thermometer publishes its values, and then answers requests with the last.
func thermometer(ctx context.Context, b *bus.Client, room string, values ...float64) error {
	last := Reading{room, values[len(values)-1]}
	_, err := b.Listen(ctx, "sensor."+room+".read", func(request bus.Message, err error) {
		if err == nil {
			err = b.SendReply(request, last)
		}
		if err != nil {
			log.Print(err)
		}
	})
	if err != nil {
		return err
	}
	for _, c := range values {
		if err := report(ctx, b, Reading{room, c}); err != nil {
			return err
		}
	}
	return nil
}

// report publishes a reading. One that is too hot goes out with its alarm, or not at all.
func report(ctx context.Context, b *bus.Client, r Reading) error {
	subject := "sensor." + r.Room + ".temp"
	if r.C < tooHot {
		return b.Publish(ctx, subject, r)
	}
	both := b.Begin()
	if err := errors.Join(both.Publish(ctx, subject, r), both.Publish(ctx, "alarm."+r.Room+".heat", r)); err != nil {
		return err
	}
	return both.Commit(ctx)
}

func ask(ctx context.Context, b *bus.Client, room string) error {
	reply, err := b.Request(ctx, "sensor."+room+".read", nil)
	if errors.Is(err, bus.ErrNoListeners) {
		fmt.Printf("asked: %s has no thermometer\n", room)
		return nil
	} else if err != nil {
		return err
	}
	var r Reading
	if err := reply.Decode(&r); err != nil {
		return err
	}
	fmt.Printf("asked: %s is at %v °C\n", r.Room, r.C)
	return nil
}
