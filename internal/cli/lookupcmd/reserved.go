package lookupcmd

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/space"
)

const (
	// reservedTime is all that a store that has fallen silent can add to a plain find.
	reservedTime = 250 * time.Millisecond
	// freePoll is how often a find that waits for a free device looks again.
	freePoll = 500 * time.Millisecond
)

// findFree repeats find until it gives an item that nobody has reserved, or wait has passed.
func (c Commands) findFree(ctx context.Context, wait time.Duration, find func(wait time.Duration) ([]lookup.Item, error)) ([]lookup.Item, error) {
	node, err := c.Node(ctx)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ; {
		items, err := find(max(wait-time.Since(began), 0))
		if err != nil {
			return nil, err
		}
		free, err := reserve.Free(ctx, node, items)
		if err == nil && len(free) == 0 {
			err = fault.Errorf(lookup.ErrNoMatch, "every match is reserved; 'djinn locks' says by whom")
		}
		left := wait - time.Since(began)
		if !fault.IsAny(err, lookup.ErrNoMatch, space.ErrNoStore) || left <= 0 {
			return free, err
		}
		if err := wake.After(ctx, min(freePoll, left)); err != nil {
			return nil, err
		}
	}
}

// printItems prints items with who has reserved each, as far as the store says so at once.
func (c Commands) printItems(ctx context.Context, items []lookup.Item) error {
	node, err := c.Node(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reservedTime)
	defer cancel()
	holders, err := reserve.Holders(ctx, node)
	if errors.Is(err, space.ErrNoStore) {
		cli.Note("reservations are not shown: the store does not answer")
	}
	shown := collect.Map(items, func(item lookup.Item) shape.ReservedItem {
		if holder, reserved := holders[item.ID]; reserved {
			return shape.ReservedItem{Item: item, Reserved: &holder}
		}
		return shape.ReservedItem{Item: item}
	})
	if !slices.ContainsFunc(shown, func(r shape.ReservedItem) bool { return r.Reserved != nil }) {
		return cli.PrintList(c.Out, items, "TYPE NAME ADDRESS ID ATTRIBUTES", itemRow)
	}
	return cli.PrintList(c.Out, shown, "TYPE NAME ADDRESS ID RESERVED ATTRIBUTES", func(r shape.ReservedItem) []string {
		row, holder := itemRow(r.Item), ""
		if r.Reserved != nil {
			holder = wire.Who(r.Reserved.Name, r.Reserved.Host)
		}
		return slices.Insert(row, len(row)-1, holder)
	})
}
