package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
)

// lossCheckTime bounds what a renewal spends on [Request.lossOf].
const lossCheckTime = 500 * time.Millisecond

// lossOf returns what a holder that renews for itself would not hear otherwise: that its lock was freed by
// force, or that a device of its reservation has gone, even for a while. What it cannot learn in time waits for the next renewal.
func (r *Request) lossOf(ctx context.Context, lease leasing.ID) error {
	ctx, cancel := context.WithTimeout(ctx, lossCheckTime)
	defer cancel()
	reply, _ := client.Glance(ctx, (*client.Rows)(r.store).First(), wire.Op{Kind: wire.Locks, Lease: lease})
	rows, now := reply.More().Locks, network.From(ctx).WallClock()
	losses := make([]error, len(rows))
	var asking sync.WaitGroup
	for i, row := range rows {
		switch row.State {
		case wire.LockRevoked:
			losses[i] = wire.Revoked(row.RevokedBy)
		case wire.LockHeld:
			asking.Go(func() {
				if gone := r.departure(ctx, row, now.Add(-reply.Rest.Age)); gone != nil {
					losses[i] = wire.Gone(row.DeviceName, string(gone.Reason), gone.Detail)
				}
			})
		}
	}
	asking.Wait()
	return cmp.Or(losses...)
}

// departure returns how a device left after it was granted, or nil if that is not on record.
func (r *Request) departure(ctx context.Context, row wire.LockInfo, granted time.Time) *lookup.PastEvent {
	device := lookup.ByID(row.Device)
	// A registrar that has just started may lack a device too, so its absence is not enough.
	if _, err := r.item(ctx, row.Device); errors.Is(err, lookup.ErrNoMatch) {
		if gone, _ := lookup.FindGone(ctx, r.node.Client, device, lookup.HistoryOptions{Limit: 1}); len(gone.Events) > 0 {
			return &gone.Events[0]
		}
		return nil
	}
	// An event has the time of the first registrar to report it. The margin keeps a later report from standing in for that.
	past, _ := lookup.ReadHistory(ctx, r.node.Client, device, lookup.HistoryOptions{Since: granted.Add(-time.Minute), NoChanges: true})
	i := slices.IndexFunc(past.Events, func(e lookup.PastEvent) bool {
		// Lost is a registrar's own loss of memory. An expiry counts only if there was time to ask the other registrars.
		certain := e.Reason == lookup.Cancelled || e.Reason != lookup.Lost && ctx.Err() == nil
		return e.Kind == lookup.Removed && e.Time.After(granted) && certain
	})
	if i < 0 {
		return nil
	}
	return &past.Events[i]
}
