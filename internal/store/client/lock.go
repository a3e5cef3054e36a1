package client

import (
	"context"
	"errors"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
)

const (
	// PlaceEvery is how often a waiter that shows its place asks for it.
	PlaceEvery = time.Second
	// revocationDelay is how long a lock is held before it listens for a revocation, so that brief locks cost nothing more.
	revocationDelay = 250 * time.Millisecond
	// maxListeningHolds is the number of holds past which a client's new locks hear of a revocation only when they renew.
	maxListeningHolds = 64
)

type hostKey struct{}

// OnBehalfOf returns a context for a gateway's work, in which locks are shown as those of another host.
func OnBehalfOf(ctx context.Context, host string) context.Context {
	return context.WithValue(ctx, hostKey{}, host)
}

// Hostname is how the caller's machine is shown to those who list locks.
func (c *Client) Hostname(ctx context.Context) string {
	if host, ok := ctx.Value(hostKey{}).(string); ok {
		return host
	}
	return network.From(c.pool.ctx).Hostname()
}

// An Attendant runs while the store has op waiting, until ctx ends. What it changes in op
// counts if the wait has to begin again. If it fails, the wait is given up.
type Attendant func(ctx context.Context, op *wire.Op) error

// attend is [Client.wait], with an attendant that starts once waiting is signalled.
func (h *Hold) attend(ctx context.Context, k *call, op *wire.Op, waiting wake.Signal, attendant Attendant) (wire.Reply, error) {
	c := h.client
	if attendant == nil {
		return c.wait(ctx, k)
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	attended := make(chan struct{})
	go func() {
		defer close(attended)
		if wake.On(ctx, waiting) != nil {
			return
		}
		ctx, cancel := h.Context(ctx, wire.ErrAgain)
		defer cancel()
		// A wait whose lease is no longer renewed, as after an outage, would drop out of line
		// just as the dead holders' leases end. One that has a ticket begins again at once.
		if err := attendant(ctx, op); ctx.Err() == nil {
			giveUp(err)
		} else if op.Kind == wire.Reserve && h.Err() != nil {
			giveUp(wire.ErrAgain)
		}
	}()
	reply, err := c.wait(ctx, k)
	if errors.Is(err, context.Canceled) && !errors.Is(context.Cause(ctx), context.Canceled) {
		err = context.Cause(ctx)
	}
	giveUp(nil)
	<-attended
	return reply, err
}

// Place returns where the Lock or Reserve op stands in line, from 1, and what it waits for.
// It notes op's ticket in op. The place is 0 if the store cannot say.
func (c *Client) Place(ctx context.Context, op *wire.Op) (place int, reason string) {
	ctx, cancel := context.WithTimeout(ctx, PlaceEvery)
	defer cancel()
	reply, err := c.Query(ctx, wire.Op{Kind: wire.Place, Lease: op.Lease})
	if wire.NeedsUpgrade(err) && op.Kind == wire.Lock {
		if reply, _ := c.Query(ctx, wire.Op{Kind: wire.Observe, Name: op.Name}); reply.More().Label != "" {
			return 0, op.Name + " is held by " + reply.Rest.Label
		}
	}
	if reply.Number != 0 && op.Kind == wire.Reserve {
		op.After = reply.More().Through
	}
	return int(reply.Number), reply.More().Label
}

// listenForRevocation has h end as soon as its lock is freed by force, however long its lease is.
func (h *Hold) listenForRevocation(name string) {
	if !h.isLock.Load() {
		return
	}
	if rows := h.Reply.More().Locks; len(rows) > 0 {
		name = rows[0].Lock
	}
	c := h.client
	listen := func() {
		ctx, cancel := h.Context(c.pool.ctx, context.Canceled)
		defer cancel()
		// After any other failure, such as that of a store of version 1, renewals tell what there is to know.
		if _, err := c.Do(ctx, wire.Op{Kind: wire.AwaitRevocation, Name: name, Lease: h.ID(), Wait: wire.Block}); errors.Is(err, wire.ErrRevoked) {
			h.lose(err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h.listening = time.AfterFunc(revocationDelay, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if _, kept := c.holds[h]; kept && !c.closed && len(c.holds) <= maxListeningHolds {
			c.running.Go(listen)
		}
	})
}
