package reserve

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
)

// glanceTime is how long a store that has fallen silent can delay an answer.
const glanceTime = time.Second

// Extend has the booking that holds a lock end d from now, and describes each of its devices' bookings.
// The lock is named as in [space.LockInfo].
func Extend(ctx context.Context, node *djinn.Node, lock string, d time.Duration) ([]space.LockInfo, error) {
	return book(ctx, storeOf(node), wire.Op{Kind: wire.Book, Name: lock, Term: d})
}

func book(ctx context.Context, store *client.Client, op wire.Op) ([]space.LockInfo, error) {
	reply, err := store.Do(ctx, op)
	return reply.More().Locks, wire.ExplainUpgrade(err, "booking")
}

// Holders returns who has each reserved device, to go with the result of a lookup.
//
// It does not wait for a store to appear or to elect a leader. It fails with [space.ErrNoStore] if
// there is none, or if it is silent for a second: a store that is down may have bookings. If the
// ACL hides some reservations, it returns the others with an error that matches remote.ErrDenied.
func Holders(ctx context.Context, node *djinn.Node) (map[uuid.UUID]space.LockInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, glanceTime)
	defer cancel()
	reply, err := client.Glance(ctx, storeOf(node), wire.Op{Kind: wire.Locks, Name: wire.DevicePrefix, Max: 1})
	if err != nil && !wire.NeedsUpgrade(err) { // In a store of version 1 nobody can reserve.
		return nil, fmt.Errorf("cannot tell what is reserved: %w", err)
	}
	holders := map[uuid.UUID]space.LockInfo{}
	for _, row := range reply.More().Locks {
		holders[row.Device] = row
	}
	if reply.Number > 0 {
		return holders, fault.Errorf(fault.ErrDenied, "denied: the ACL hides some reservations; seeing them needs read on lock:%s*", wire.DevicePrefix)
	}
	return holders, nil
}

// Free returns those of items that nobody has reserved. It fails as [Holders] does.
func Free(ctx context.Context, node *djinn.Node, items []lookup.Item) ([]lookup.Item, error) {
	holders, err := Holders(ctx, node)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(items), func(item lookup.Item) bool { return holders[item.ID].Lock != "" }), nil
}
