// Package reserve gives a program the sole use of devices, chosen by what they can do.
//
// A device is any item in lookup, and needs to know nothing of this. A reservation
// is a lock in the node's store on each device's ID, so [space.Store.Locks] lists
// reservations and [space.Store.Revoke] ends one by force.
//
// Waiters are served in the order they came, and each gets all its devices or none.
// One does not hold up another that can be served without delaying it.
package reserve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
)

// A Request says what to reserve.
type Request struct {
	// Devices has a template for each device. Give one twice to get two of a kind.
	Devices []lookup.Template
	// As is a name that others can see.
	As string
	// Lease is how soon the devices are free if this process dies. The default is 10 s.
	Lease time.Duration
	// OnWait, if set, is told of the place in line, and of each change to it. It must not block.
	OnWait func(space.Place)
}

// Acquire waits until it has a device for each template. One that appears during the wait counts.
// If ctx's deadline passes first, the error says what was in the way, and matches [space.ErrLocked].
//
// A request is nested if ctx comes from [Reservation.Context], or if the program runs under "djinn reserve".
// Rather than wait for ever, it fails with remote.ErrInvalid if it needs a device of
// its own job, and with [space.ErrLocked] if it needs one of a job that waits for its own.
func Acquire(ctx context.Context, node *djinn.Node, request Request) (*Reservation, error) {
	return acquire(ctx, node, request, wire.Block)
}

// TryAcquire is Acquire that does not wait. It fails with [lookup.ErrNoMatch] if there
// are too few such devices, and with [space.ErrLocked] if too few are free.
func TryAcquire(ctx context.Context, node *djinn.Node, request Request) (*Reservation, error) {
	return acquire(ctx, node, request, wire.NoWait)
}

func storeOf(node *djinn.Node) *client.Client { return (*client.Rows)(node.Store()).First() }

func acquire(ctx context.Context, node *djinn.Node, request Request, wait wire.Wait) (_ *Reservation, err error) {
	filling, cancel := ctx, context.CancelFunc(func() {})
	if wait == wire.NoWait {
		filling, cancel = context.WithTimeout(ctx, node.Timeout())
	}
	defer cancel()
	devices, err := watchDevices(filling, node, request.Devices)
	if err != nil {
		return nil, err
	}
	w := waiter{Request: request, store: storeOf(node), devices: devices}
	hold, items, err := w.acquire(ctx, wait)
	if err != nil {
		devices.close()
		return nil, wire.ExplainUpgrade(err, "reserving")
	}
	return newReservation(w.store, hold, devices, items), nil
}

// A waiter keeps the store's idea of a request's candidates up to date.
type waiter struct {
	Request
	store   *client.Client
	devices *devices
	ticket  uint64
	place   space.Place
}

func (w *waiter) acquire(ctx context.Context, wait wire.Wait) (*client.Hold, []lookup.Item, error) {
	for {
		hold, err := w.store.HoldAttended(ctx, wire.Op{
			Kind: wire.Reserve, Label: w.As, Term: w.Lease, Wait: wait, After: w.ticket,
			Locks: &wire.LockRequest{Host: w.store.Hostname(ctx), Wants: w.devices.wants(), Within: client.Enclosing(ctx)},
		}, w.attend)
		if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, space.ErrNoStore) && w.place.Reason != "" {
			err = fault.Errorf(space.ErrLocked, "%w", fault.Errorf(err, "gave up at place %d in line: %s", w.place.Number, w.place.Reason))
		}
		if err != nil {
			return nil, nil, err
		}
		if items := w.devices.granted(hold.Reply.More().Locks); items != nil {
			return hold, items, nil
		}
		// A device went or changed just as it was granted. If this fails, the lease frees the others.
		hold.Forget()
		_, _ = w.store.Do(ctx, wire.Op{Kind: wire.Release, Lease: hold.ID()})
	}
}

// attend is a [client.Attendant].
func (w *waiter) attend(ctx context.Context, op *wire.Op) error {
	for ctx.Err() == nil {
		if wants := w.devices.wants(); !slices.EqualFunc(wants, op.Locks.Wants, sameCandidates) {
			op.Locks.Wants = wants
			if _, err := w.store.Do(ctx, wire.Op{Kind: wire.Amend, Lease: op.Lease, Wait: wire.Block, Locks: op.Locks}); err != nil {
				return fmt.Errorf("while waiting: %w", err)
			}
		}
		if number, reason := w.store.Place(ctx, op); number != 0 {
			place := space.Place{Number: number, Reason: reason}
			if w.OnWait != nil && place != w.place {
				w.OnWait(place)
			}
			w.ticket, w.place = op.After, place
		}
		wake.Within(ctx, client.PlaceEvery, w.devices.changed)
	}
	return nil
}

func sameCandidates(a, b wire.Want) bool { return slices.Equal(a.Candidates, b.Candidates) }
