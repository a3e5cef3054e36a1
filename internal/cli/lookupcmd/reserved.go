package lookupcmd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/render"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/memberitem"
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
	for began := time.Now(); ; {
		items, err := find(max(wait-time.Since(began), 0))
		if err != nil {
			return nil, err
		}
		holders, err := c.holders(ctx)
		free := slices.DeleteFunc(items, func(item lookup.Item) bool { return holders[item.ID].Lock != "" })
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

func (c Commands) holders(ctx context.Context) (map[uuid.UUID]space.LockInfo, error) {
	node, err := c.Node(ctx)
	if err != nil {
		return nil, err
	}
	return reserve.Holders(ctx, node)
}

// holderOnDemand asks the store when it is first called. What the store does not say is an error, and not a free device.
func (c Commands) holderOnDemand(ctx context.Context) render.HolderFunc {
	ask := sync.OnceValues(func() (map[uuid.UUID]space.LockInfo, error) { return c.holders(ctx) })
	return func(item lookup.Item) (string, error) {
		holders, err := ask()
		if holder, reserved := holders[item.ID]; reserved {
			return wire.Who(holder.Name, holder.Host), nil
		}
		return "", err
	}
}

func (c Commands) printItems(items []lookup.Item) error {
	return cli.PrintList(c.Out, items, "TYPE NAME ADDRESS ID ATTRIBUTES", itemRow)
}

// printWithHolders prints items with who has reserved each, as far as the store says so at once.
func (c Commands) printWithHolders(ctx context.Context, items []lookup.Item) error {
	node, err := c.Node(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reservedTime)
	defer cancel()
	holders, err := reserve.Holders(ctx, node)
	switch {
	case errors.Is(err, client.ErrUnlisted):
		if storeHasGone(ctx, node.Client) {
			cli.Note("reservations are not shown: the store is down")
		}
	case errors.Is(err, space.ErrNoStore):
		cli.Note("reservations are not shown: the store does not answer")
	case err != nil && (holders != nil || !errors.Is(err, fault.ErrDenied)): // One who may not use the store has no use for them.
		cli.Note("%v", err)
	}
	shown := collect.Map(items, func(item lookup.Item) shape.ReservedItem {
		if holder, reserved := holders[item.ID]; reserved {
			return shape.ReservedItem{Item: item, Reserved: &holder}
		}
		return shape.ReservedItem{Item: item}
	})
	if !slices.ContainsFunc(shown, func(r shape.ReservedItem) bool { return r.Reserved != nil }) {
		return c.printItems(items)
	}
	return cli.PrintList(c.Out, shown, "TYPE NAME ADDRESS ID RESERVED ATTRIBUTES", func(r shape.ReservedItem) []string {
		row, holder := itemRow(r.Item), ""
		if r.Reserved != nil {
			holder = wire.Who(r.Reserved.Name, r.Reserved.Host)
		}
		return slices.Insert(row, len(row)-1, holder)
	})
}

// storeHasGone tells a store that is down from a site that has none.
func storeHasGone(ctx context.Context, c *lookup.Client) bool {
	if registrars, _ := c.Finder().Current(); len(registrars) == 0 {
		return false
	}
	gone, _ := lookup.FindGone(ctx, c, lookup.Type(memberitem.Type), lookup.HistoryOptions{Limit: 1}) // The list can do without.
	return len(gone.Events) > 0
}
