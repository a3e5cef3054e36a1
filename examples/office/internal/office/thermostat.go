package office

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// Temperature is a reading, or a target.
type Temperature struct{ Celsius int64 }

// Thermostat emits an event for each reading of a room that warms or cools towards its target.
func Thermostat(ctx context.Context, node *djinn.Node, name string) error {
	now := Temperature{18}
	var target atomic.Int64
	target.Store(now.Celsius)
	methods := remote.Methods{
		"Set": remote.Func(func(_ context.Context, to Temperature) (struct{}, error) {
			target.Store(to.Celsius)
			return struct{}{}, nil
		}).Doc("Set the target"),
	}
	readings := events.NewSource[Temperature]("Readings")
	defer readings.Close()

	item := lookup.Item{Types: []string{"thermostat"}, Name: cmp.Or(name, "wall"), Attributes: tuple.Of(room)}
	registration, err := node.Register(ctx, item, djinn.Handler(methods, readings.Methods()))
	if err != nil {
		return err
	}
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-registration.Done():
			return registration.Err()
		case <-tick:
			now.Celsius += max(-1, min(target.Load()-now.Celsius, 1))
			if err := readings.Emit(now); err != nil {
				return err
			}
		}
	}
}
