package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// A Hold is a lease in the store that the client renews: on a claim, a lock or a
// transaction. Closing the client cancels it.
type Hold struct {
	*leasing.Held
	client *Client
	// Reply is that of the operation that began it.
	Reply wire.Reply

	lost   atomic.Pointer[error] // why the client itself ended it
	from   *contact              // a member of the epoch that granted it
	term   time.Duration         // what renewals ask for
	isLock atomic.Bool           // it holds a lock, rather than waits for one
	// listening starts the wait for a revocation. The client's mutex guards it.
	listening *time.Timer
}

// Err says why the lease is no longer kept, and is nil until then.
func (h *Hold) Err() error {
	err := h.Held.Err()
	if cause := h.lost.Load(); err != nil && cause != nil {
		return *cause
	}
	return err
}

// lose tells the holder that the lease no longer counts, whatever is left of its term.
func (h *Hold) lose(cause error) {
	if h.Held.Err() == nil {
		h.lost.CompareAndSwap(nil, &cause)
	}
	h.Forget()
}

// Hold is Do for an operation that starts a lease. It chooses op's Lease, and
// renews it from the moment the store has it, so that a waiter keeps its place.
// It never returns a lease that has already run out on this side's clock.
func (c *Client) Hold(ctx context.Context, op wire.Op) (*Hold, error) {
	return c.HoldAttended(ctx, op, nil)
}

// HoldAttended is Hold with an attendant for the wait, which may be nil.
func (c *Client) HoldAttended(ctx context.Context, op wire.Op, attendant Attendant) (*Hold, error) {
	op.Term = cmp.Or(op.Term, leasing.DefaultTerm)
	for {
		op.Lease = wire.NewLeaseID()
		h := &Hold{client: c}
		k, waiting, sent := new(call), wake.NewSignal(), op
		k.onPending = func(time.Time) { h.keep(sent, k); waiting.Notify() }
		if err := c.start(ctx, k, &op); err != nil {
			return nil, err
		}
		reply, err := h.attend(ctx, k, &op, waiting, attendant)
		contested := false
		if err == nil {
			c.mu.Lock()
			h.keep(op, k)
			c.mu.Unlock()
			h.isLock.Store(op.Kind == wire.Lock || op.Kind == wire.Reserve)
			contested = c.vet(ctx, h)
			if h.Reply = reply; h.Remaining() > 0 {
				h.listenForRevocation(op.Name)
				return h, nil
			}
		}
		if h.Held != nil {
			h.Forget()
		}
		if err != nil && !errors.Is(err, wire.ErrAgain) {
			return nil, err
		}
		// The store may hold the lease still. It may also have dropped it, which is as good.
		if _, err := c.Do(ctx, wire.Op{Kind: wire.Release, Lease: op.Lease, Wait: op.Wait}); errors.Is(err, ErrNoStore) {
			return nil, err
		}
		if contested && (op.Wait == wire.NoWait || wake.After(ctx, contestPause) != nil) {
			return nil, errors.Join(fault.Errorf(wire.ErrLocked, "%s", h.Err().Error()), ctx.Err())
		}
		if op.Kind == wire.Begin {
			op.Txn = uuid.New()
		}
	}
}

// keep starts to renew, under the client's mutex.
func (h *Hold) keep(op wire.Op, k *call) {
	c := h.client
	if h.Held != nil {
		return
	}
	if c.renewer == nil {
		if c.renewer = leasing.NewRenewer(c.pool.ctx, c.Leases()); c.closed {
			c.renewer.Close()
		}
	}
	h.Held = c.renewer.Keep(leasing.Lease{ID: op.Lease, Term: op.Term}, leasing.KeepConfig{
		Since: k.sentAt, OnEnd: func(error) { h.drop() },
	})
	h.from, h.term, c.holds[h] = k.from, op.Term, struct{}{}
}

func (h *Hold) drop() {
	h.client.mu.Lock()
	defer h.client.mu.Unlock()
	if delete(h.client.holds, h); h.listening != nil {
		h.listening.Stop()
	}
}

// Forget stops renewing, and leaves the lease in the store as it is.
func (h *Hold) Forget() {
	h.Release()
	h.drop()
}

// Context returns a context that ends with parent, or with cause once the lease is no longer kept.
func (h *Hold) Context(parent context.Context, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		if wake.On(ctx, h.Done()) == nil {
			cancel(fmt.Errorf("%w: %w", cause, h.Err()))
		}
	}()
	return ctx, func() { cancel(nil) }
}
