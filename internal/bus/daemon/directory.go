package daemon

import (
	"context"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// MeetPeers follows every daemon that lookup lists, but for the item self, until ctx ends.
func (d *Daemon) MeetPeers(ctx context.Context, client *lookup.Client, self uuid.UUID) {
	for event, err := range client.Watch(ctx, lookup.Type(wire.ServiceType)) {
		switch {
		case err != nil:
			if ctx.Err() == nil {
				d.config.Logger.Error("the bus can no longer find other servers", "err", err)
			}
		case event.ID == self:
		case event.Kind == lookup.Added || event.Kind == lookup.Changed:
			d.addPeer(event.ID, event.Item.Name, func(ctx context.Context) (remote.Route, error) { return client.Route(ctx, event.Item) })
		case event.Kind == lookup.Removed:
			d.unlistPeer(event.ID)
		}
	}
}
