package office

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// Brightness is a lamp's level, in per cent.
type Brightness struct{ Level int64 }

// Lamp offers three plain methods.
func Lamp(ctx context.Context, node *djinn.Node) error {
	var level atomic.Int64
	methods := remote.Methods{
		"On": remote.Func(func(_ context.Context, to Brightness) (Brightness, error) {
			if to.Level < 1 || to.Level > 100 {
				return Brightness{}, fmt.Errorf("%w: the level must be from 1 to 100", remote.ErrInvalid)
			}
			level.Store(to.Level)
			return to, nil
		}).Doc("Switch on, at a level from 1 to 100"),
		"Off": remote.Func(func(context.Context, struct{}) (Brightness, error) {
			level.Store(0)
			return Brightness{}, nil
		}).Doc("Switch off"),
		"State": remote.Func(func(context.Context, struct{}) (Brightness, error) {
			return Brightness{level.Load()}, nil
		}).Doc("Report the level"),
	}
	item := lookup.Item{Types: []string{"lamp"}, Name: "desk", Attributes: tuple.Of(room)}
	return offer(ctx, node, item, methods)
}
