package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

var errNoLeader = errors.New("lookup shows no leader of the store")

// reviewSpare decides what a server with no member does next.
func (h *Host) reviewSpare(ctx context.Context) {
	listings := h.listings()
	h.reportConflicts(ctx, listings)
	var err error
	switch i := slices.IndexFunc(listings, func(l memberitem.Listing) bool { return l.Name == h.name }); {
	case h.stalled != nil:
		err = h.offerSpare(ctx, h.stalled.Error())
	case h.joining != "":
		if err = h.join(ctx, h.joining); errors.Is(err, errNoLeader) {
			h.logOnce(ctx, slog.LevelInfo, "spare", fmt.Sprintf("waiting for store %s to appear with a leader", h.joining))
			return
		} else if err != nil {
			err = fmt.Errorf("cannot join store %s yet: %w", h.joining, err)
		}
	case i < 0 && !h.neverCreate:
		// What this server gave way to has gone without ever being used.
		err = h.create(ctx)
	default:
		// An item alone may be what a registrar remembers of a store that is gone.
		h.neverCreate = h.neverCreate || !listings[i].Provisional && h.answers(ctx, listings[i])
		if i >= 0 {
			h.lastStore = listings[i].Store
		}
		// A server in memory is of no use to the store, and is listed only to show that the store is missing.
		if h.config.Dir != "" || i < 0 {
			err = h.offerSpare(ctx, "")
		} else {
			h.withdraw(&h.spare)
		}
	}
	h.warn(ctx, "spare", err)
}

func (h *Host) answers(ctx context.Context, l memberitem.Listing) bool {
	_, err := call[admin.Status](ctx, h, l, admin.MethodStatus, nil)
	return err == nil
}

func call[R any](ctx context.Context, h *Host, l memberitem.Listing, method string, arg any) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return admin.Call[R](ctx, h.config.Client, l, method, arg)
}

// offerSpare lists this server as one that can be added to the store, or with the problem that stops it.
func (h *Host) offerSpare(ctx context.Context, problem string) (err error) {
	self := memberitem.Member{
		Name: h.name, Store: h.lastStore, ID: uuid.NewSHA1(h.config.ServerID, []byte("spare")), Host: h.hostname, Problem: problem,
	}
	if h.spare != nil {
		if shown, _ := memberitem.Parse(h.spare.Item().Attributes); shown != self {
			patience, cancel := context.WithTimeout(ctx, publishTimeout)
			defer cancel()
			// The registration keeps the change for any registrar that has yet to take it.
			_ = h.spare.Update(patience, func(item *lookup.Item) { item.Attributes = self.Replace(item.Attributes) })
		}
		return nil
	}
	item := lookup.Item{ID: self.ID, Types: []string{memberitem.SpareType}, Name: h.name, Attributes: []tuple.Tuple{self.Attribute()}}
	h.spare, err = h.config.Offer(ctx, item, remote.Methods{admin.MethodJoin: adminMethod("cluster", h.serveJoin)})
	return err
}

// withdraw takes an item, if it is listed, out of lookup, with its methods.
func (h *Host) withdraw(r **lookup.Registration) {
	if *r != nil {
		_ = (*r).Close() // what is not cancelled expires
		h.config.Remote.Remove((*r).ID().String())
		*r = nil
	}
}

func (h *Host) serveJoin(ctx context.Context, store admin.Subject) (member admin.Subject, err error) {
	err = h.do(ctx, func(ctx context.Context) error {
		switch {
		case h.current.Load() != nil:
			return fault.Invalidf("%s already keeps a store", h.hostname)
		case h.stalled != nil:
			return fmt.Errorf("%s cannot join: %w", h.hostname, h.stalled)
		case h.config.Dir == "":
			return Check("", true, true)
		}
		if err := h.join(ctx, store.ID.String()); err != nil {
			return fmt.Errorf("%s cannot join: %w", h.hostname, err)
		}
		member.ID = h.current.Load().id
		return nil
	})
	return member, err
}

// join becomes an empty member of a store. reviewMember has the leader fill it.
func (h *Host) join(ctx context.Context, store string) error {
	members, err := admin.Members(h.listings(), store)
	if err != nil {
		return err
	}
	if len(members) == 0 || !members[0].Leader {
		return errNoLeader
	}
	status, err := call[admin.Status](ctx, h, members[0], admin.MethodClaim, admin.Joiner{Version: wire.Newest})
	if err != nil {
		return err
	}
	if err := raftlog.CreateJoiner(h.config.Dir, raftlog.Identity{Name: status.Name, ID: status.ID, Epoch: status.Epoch}); err != nil {
		return err
	}
	h.joining, h.neverCreate = "", true
	return h.startOnDisk(ctx)
}
