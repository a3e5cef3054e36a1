package bus

import (
	"context"
	"errors"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/wire"
)

var errCommitted = fault.Invalidf("the transaction has already been committed")

// A Transaction is a group of messages that are published together or not at
// all. The daemon holds them until Commit, and drops them on Abort or if the
// client's connection ends. It is safe for concurrent use.
type Transaction struct {
	client *Client
	id     uuid.UUID

	mu     sync.Mutex
	daemon uint64
	held   int
	ended  error // why it takes nothing more
}

// Begin starts a transaction.
func (c *Client) Begin() *Transaction { return &Transaction{client: c, id: uuid.New()} }

// Publish hands a message to the daemon to hold. Any error aborts the transaction.
func (t *Transaction) Publish(ctx context.Context, subject string, fields any, options ...SendOption) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended != nil {
		return t.ended
	}
	err := withRecord(subject, fields, options, func(record wire.Record) (err error) {
		t.daemon, err = call[uint64](ctx, t.client, wire.MethodHold, wire.Hold{ID: t.id, Held: t.held, Record: record})
		return err
	})
	if err != nil {
		t.abort(ctx, fault.Errorf(ErrAborted, "transaction aborted: %w", err))
		return t.ended
	}
	t.held++
	return nil
}

// Commit publishes the messages with consecutive numbers, after whatever the
// client has sent so far. An error matches [ErrAborted] if none were published,
// and [remote.ErrOutcomeUnknown] if that cannot be told.
func (t *Transaction) Commit(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended != nil {
		return t.ended
	}
	t.ended = errCommitted
	if t.held == 0 {
		return nil
	}
	err := t.client.outbox.Commit(ctx, wire.Commit{ID: t.id, Daemon: t.daemon}, t.held)
	if errors.Is(err, ErrAborted) {
		t.ended = err
	}
	return err
}

// Abort drops the messages. After Commit it does nothing, so it can be deferred.
func (t *Transaction) Abort(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended == nil {
		t.abort(ctx, ErrAborted)
	}
}

func (t *Transaction) abort(ctx context.Context, reason error) {
	t.ended = reason
	// Without a connection there is nothing left to drop.
	t.client.link.Tell(ctx, wire.MethodAbort, t.id)
}
