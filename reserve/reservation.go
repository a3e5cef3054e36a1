package reserve

import (
	"context"
	"time"

	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
)

// ErrGone means that a reserved device has left lookup. An error that matches it also matches [leasing.ErrExpired].
var ErrGone = wire.ErrGone

// A Reservation renews itself until it is released or the node closes. It does so even
// after a device has gone, so that nobody else gets one while the holder is still stopping.
type Reservation struct {
	// Items has a device for each template of the request, as it was when granted.
	Items []lookup.Item

	store *client.Client
	hold  *client.Hold
	ctx   context.Context // ends, with the reason, once the devices are no longer watched
}

func newReservation(store *client.Client, hold *client.Hold, d *devices, items []lookup.Item) *Reservation {
	ctx, end := context.WithCancelCause(context.Background())
	go func() {
		defer d.close()
		select {
		case <-hold.Done():
			end(hold.Err())
		case err := <-d.gone:
			end(err)
		}
	}()
	return &Reservation{items, store, hold, ctx}
}

// Token is the fencing token: higher than that of every earlier holder of any of the devices.
func (r *Reservation) Token() uint64 { return r.hold.Reply.Number }

// Done is closed when the reservation is lost or given up, or one of its devices has gone.
func (r *Reservation) Done() <-chan struct{} { return r.ctx.Done() }

// Err says why Done is closed, and is nil until then. It may match [ErrGone] or [space.ErrRevoked].
func (r *Reservation) Err() error { return context.Cause(r.ctx) }

// Remaining is how long nobody else can get the devices, even if no renewal succeeds.
func (r *Reservation) Remaining() time.Duration { return r.hold.Remaining() }

// Context returns a context for the work on the devices. It ends with parent, or with Err as its cause.
// An [Acquire] with that context counts as a part of this work.
func (r *Reservation) Context(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(client.Within(parent, append(client.Enclosing(parent), r.Token())))
	stop := context.AfterFunc(r.ctx, func() { cancel(r.Err()) })
	return ctx, func() { stop(); cancel(nil) }
}

// Release frees the devices. It fails with [leasing.ErrUnknownLease] if the reservation had been lost.
func (r *Reservation) Release(ctx context.Context) error {
	_, err := r.store.Do(ctx, wire.Op{Kind: wire.Release, Lease: r.Detach()})
	return err
}

// Detach stops renewing and watching, and returns the ID by which [space.Store.Leases] renews or cancels the reservation.
func (r *Reservation) Detach() leasing.ID {
	r.hold.Forget()
	<-r.Done()
	return r.hold.ID()
}

// Book detaches the reservation, and has it last for d from now whatever becomes of this program or
// the devices. It describes each device's booking. [Extend] moves its end, and [space.Store.Revoke] ends it early.
func (r *Reservation) Book(ctx context.Context, d time.Duration) ([]space.LockInfo, error) {
	return book(ctx, r.store, wire.Op{Kind: wire.Book, Lease: r.Detach(), Term: d})
}
