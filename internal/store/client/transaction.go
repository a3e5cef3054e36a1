package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/store/wire"
)

// An Enlistment is a transaction, and the stores that one process has used under it.
type Enlistment struct {
	Ref     wire.Ref
	Term    time.Duration
	Manager *Client

	mu     sync.Mutex
	joined map[*Client]bool
}

// Enlist makes c's store a participant, unless it is one or is the manager.
func (e *Enlistment) Enlist(ctx context.Context, c *Client) error {
	e.mu.Lock()
	done := c == e.Manager || e.joined[c]
	e.mu.Unlock()
	if done {
		return nil
	}
	enlisted, err := c.Do(ctx, wire.Op{Kind: wire.Enlist, Ref: &e.Ref, Term: e.Term})
	if err != nil {
		return err
	}
	id, err := c.ID(ctx)
	if err == nil && id != e.Ref.Manager {
		participant := wire.Participant{ID: id, Store: true, CrashCount: enlisted.Number}
		_, err = e.Manager.Do(ctx, wire.Op{Kind: wire.Join, Ref: &e.Ref, Participant: &participant})
	}
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.joined == nil {
		e.joined = map[*Client]bool{}
	}
	e.joined[c] = true
	return nil
}

// Settle comes before a commit. It sends at once the receipts that the commit would
// wait for, and the takes that their callers gave up on.
func (e *Enlistment) Settle(ctx context.Context) error {
	e.mu.Lock()
	clients := slices.Collect(maps.Keys(e.joined))
	e.mu.Unlock()
	for _, c := range clients {
		if err := c.Settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Transactional lets the packages that run operations reach a public
// transaction's Enlistment, without making it part of that type's API.
type Transactional struct{ enlistment *Enlistment }

// NewTransactional returns the value for a public transaction to embed.
func NewTransactional(e *Enlistment) Transactional { return Transactional{e} }

func (t Transactional) enlistmentOf() *Enlistment { return t.enlistment }

// EnlistmentOf returns the Enlistment of a value that embeds a [Transactional].
func EnlistmentOf(tx interface{ enlistmentOf() *Enlistment }) *Enlistment { return tx.enlistmentOf() }
