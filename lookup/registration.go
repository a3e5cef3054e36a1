package lookup

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/remote"
)

// A Registration is an item that a [Client] holds. It is safe for concurrent use.
type Registration struct {
	client *Client
	id     uuid.UUID
	ports  []port
	server *remote.Server // nil without a handler
	claim  *statedir.Lock
	joined *join.Registration

	mu   sync.Mutex
	item Item // without the endpoints of ports
}

// ID returns the item's ID.
func (r *Registration) ID() uuid.UUID { return r.id }

// Item returns the item as others see it.
func (r *Registration) Item() Item {
	item := r.joined.Item()
	return Item(item.Clone())
}

// Wait waits until the item can be found in its present state, at a registrar or at this peer.
func (r *Registration) Wait(ctx context.Context) error { return r.joined.Wait(ctx) }

// Update lets change alter anything but the ID. The item that it gets lacks the
// endpoints that [Port] and [Handler] add. The change holds from then on, and
// Update waits for the registrars in reach, if any. Change must not use r.
func (r *Registration) Update(ctx context.Context, change func(*Item)) error {
	return r.changeAndFlush(ctx, func(item *Item) error {
		change(item)
		return nil
	})
}

// Edit changes the attributes, as Update does.
func (r *Registration) Edit(ctx context.Context, edit Edit) error {
	return r.changeAndFlush(ctx, func(item *Item) (err error) {
		item.Attributes, err = edit.edit.Apply(item.Attributes)
		return err
	})
}

func (r *Registration) changeAndFlush(ctx context.Context, change func(*Item) error) error {
	if err := r.change(change); err != nil {
		return err
	}
	return r.joined.Flush(ctx)
}

func (r *Registration) change(change func(*Item) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.joined == nil {
		return nil // it failed to start
	}
	next := Item((*catalog.Item)(&r.item).Clone())
	if err := change(&next); err != nil {
		return err
	}
	if next.ID != r.id {
		return fault.Invalidf("an item's ID cannot change")
	}
	next = Item((*catalog.Item)(&next).Clone())
	listed, err := r.client.withPorts(next, r.ports)
	if err == nil {
		err = r.joined.Set(listed)
	}
	if err == nil {
		r.item = next
	}
	return err
}

// Confirm asks the registrars in reach whether they still hold the item. A holder otherwise
// learns that it was superseded at its next renewal, and that it was deregistered a moment after it happens.
func (r *Registration) Confirm(ctx context.Context) error { return r.joined.Confirm(ctx) }

// Done is closed on Close, when a newer holder takes the ID, and when registrars
// deny the item or are told to remove it. An outage never closes it.
func (r *Registration) Done() <-chan struct{} { return r.joined.Done() }

// Err is nil until Done is closed. Then it matches [remote.ErrClosed],
// [ErrSuperseded] or [remote.ErrDenied].
func (r *Registration) Err() error { return r.joined.Err() }

// Close removes the item from the registrars in reach, waiting a second at most,
// and withdraws its methods.
func (r *Registration) Close() error {
	r.joined.Withdraw()
	r.release()
	return nil
}

// CloseBecause is Close, and tells watchers and the history why, in up to 512 bytes.
func (r *Registration) CloseBecause(detail string) error {
	r.joined.Explain(detail)
	return r.Close()
}

func (r *Registration) release() {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.registrations[r.id] != r {
		return
	}
	delete(c.registrations, r.id)
	if r.server != nil {
		r.server.Remove(r.id.String())
	}
	r.claim.Close()
}
