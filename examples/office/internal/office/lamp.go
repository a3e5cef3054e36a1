package office

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// Brightness is a lamp's level, in per cent.
type Brightness struct{ Level int64 }

// Lamp offers three plain methods, and emits an event whenever its level changes.
func Lamp(ctx context.Context, node *djinn.Node, name string) error {
	changes := events.NewSource[Brightness]("Changes")
	defer changes.Close()
	var level atomic.Int64
	var setting sync.Mutex // keeps the events in the order of the changes
	set := func(to Brightness) (Brightness, error) {
		setting.Lock()
		defer setting.Unlock()
		if level.Swap(to.Level) == to.Level {
			return to, nil
		}
		return to, changes.Emit(to)
	}
	methods := remote.Methods{
		"On": remote.Func(func(_ context.Context, to Brightness) (Brightness, error) {
			if to.Level < 1 || to.Level > 100 {
				return Brightness{}, fmt.Errorf("%w: the level must be from 1 to 100", remote.ErrInvalid)
			}
			return set(to)
		}).Doc("Switch on, at a level from 1 to 100"),
		"Off": remote.Func(func(context.Context, struct{}) (Brightness, error) {
			return set(Brightness{})
		}).Doc("Switch off"),
		"State": remote.Func(func(context.Context, struct{}) (Brightness, error) {
			return Brightness{level.Load()}, nil
		}).Doc("Report the level"),
	}
	item := lookup.Item{Types: []string{"lamp"}, Name: cmp.Or(name, "desk"), Attributes: tuple.Of(room)}
	return offer(ctx, node, item, methods, changes.Methods())
}
