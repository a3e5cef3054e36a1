package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// RegisterDetached hands an item to one registrar, its home, which saves it
// before answering and holds it at the others. It lasts for term, or with zero
// until [Client.Deregister]. Repeating the call renews or replaces it. IDs are
// derived as by [Client.Register], unless [RandomID] is given.
func (c *Client) RegisterDetached(ctx context.Context, item Item, term time.Duration, options ...RegisterOption) (Item, error) {
	config, err := newRegisterConfig(append([]RegisterOption{Lease(term)}, options...))
	if err != nil {
		return Item{}, err
	}
	if len(config.methods) > 0 {
		return Item{}, fault.Invalidf("a detached item cannot have a handler, since it outlives this process")
	}
	if err := item.Validate(); err != nil {
		return Item{}, err
	}
	owner, err := c.saved()
	if err != nil {
		return Item{}, err
	}
	if item.ID == uuid.Nil {
		item.ID = deriveID(owner, item, config.ports)
		if config.random {
			item.ID = uuid.New()
		}
	}
	c.nameAfterHost(&item)
	record := catalog.Record{Stamp: catalog.Stamp{Nonce: rand.Uint64()}}
	if record.Item, err = c.withPorts(item, config.ports); err != nil {
		return Item{}, err
	}
	encoded, err := record.Encode()
	if err != nil {
		return Item{}, err
	}
	home, err := c.homeOf(ctx, item.ID)
	if err != nil {
		return Item{}, err
	}
	record, err = remote.Call[catalog.Record](ctx, routeTo(home), catalog.MethodDetach, catalog.Registration{
		Record: encoded, Owner: owner.Owner(home.ID, item.ID), Host: network.From(c.ctx).Hostname(),
		Term: cmp.Or(config.term, leasing.Forever),
	})
	return Item(record.Item), err
}

// homeOf returns the registrar that keeps an item, or else the best one for a new item.
func (c *Client) homeOf(ctx context.Context, id uuid.UUID) (discovery.Registrar, error) {
	registrars, err := c.registrars(ctx, time.Now().Add(c.config.Timeout))
	if err != nil {
		return discovery.Registrar{}, fmt.Errorf("a detached item needs a server to keep it: %w", err)
	}
	records, _, err := c.search(ctx, &catalog.Search{Query: catalog.Query{ID: id}, Max: 1})
	if err != nil {
		return discovery.Registrar{}, err
	}
	if len(records) == 0 || records[0].Home == uuid.Nil {
		return registrars[max(slices.IndexFunc(registrars, isOnLoopback), 0)], nil
	}
	for _, registrar := range registrars {
		if registrar.ID == records[0].Home {
			return registrar, nil
		}
	}
	return discovery.Registrar{}, fault.Errorf(ErrNoRegistrar, "item %s is kept by registrar %s, which is out of reach", id, records[0].Home)
}

func isOnLoopback(registrar discovery.Registrar) bool {
	addr, ok := registrar.Conn.RemoteAddr().(*net.TCPAddr)
	return ok && addr.IP.IsLoopback()
}

// Deregister removes an item that was registered with the client's state
// directory, or any item at a registrar that uses that directory. A running
// holder is told, and stops. It fails with [ErrNoMatch] or [remote.ErrDenied].
func (c *Client) Deregister(ctx context.Context, id uuid.UUID) error {
	owner := statedir.From(c.ctx)
	if owner == nil {
		var err error
		if owner, err = statedir.Read(c.config.State); errors.Is(err, fs.ErrNotExist) {
			owner = c.ephemeral
		} else if err != nil {
			return err
		}
	}
	registrars, err := c.registrars(ctx, time.Now().Add(c.config.Timeout))
	if err != nil {
		return fmt.Errorf("without a server, only stopping its holder removes an item: %w", err)
	}
	outcomes := askAll(ctx, registrars, func(ctx context.Context, registrar discovery.Registrar, _ func()) (struct{}, error) {
		request := catalog.Deregistration{ID: id, Owner: owner.Owner(registrar.ID, id), Admin: owner.Admin(registrar.ID), By: c.actor(ctx)}
		return remote.Call[struct{}](ctx, routeTo(registrar), catalog.MethodDeregister, request)
	}, false)
	var worst error
	for _, outcome := range outcomes {
		if outcome.err == nil {
			return nil
		}
		if worst == nil || errors.Is(worst, ErrNoMatch) {
			worst = outcome.err
		}
	}
	return worst
}

// actor says on whose behalf the client acts.
func (c *Client) actor(ctx context.Context) string {
	user := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), "a program")
	return cmp.Or(catalog.ActorFrom(ctx), user+" on "+network.From(c.ctx).Hostname())
}
