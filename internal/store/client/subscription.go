package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// A Feed merges the events of one subscription in each of some stores. It
// subscribes again whenever a session is lost, and marks the gap.
type Feed struct {
	backlog *backlog
	ctx     context.Context // ends with the feed, and its cause says why
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

// Subscribe runs the Subscribe operation op at each of one pool's clients. Every event
// after it returns is delivered or reported missed. Ctx bounds the subscribing only.
func Subscribe(ctx context.Context, clients []*Client, op wire.Op) (*Feed, error) {
	f := &Feed{backlog: clients[0].pool.history.newBacklog()}
	op.Shared = true
	f.ctx, f.end = context.WithCancelCause(context.Background())
	for _, c := range clients {
		k, err := f.register(ctx, c, op)
		if err != nil {
			f.Close(err)
			return nil, err
		}
		f.running.Go(func() { f.end(f.maintain(c, k, op)) })
	}
	return f, nil
}

// register returns once the store has the subscription.
func (f *Feed) register(ctx context.Context, c *Client, op wire.Op) (*call, error) {
	for {
		registered := make(chan struct{})
		k := &call{onPending: func(time.Time) { close(registered) }, backlog: f.backlog}
		if err := c.start(ctx, k, &op); err != nil {
			return nil, err
		}
		select {
		case <-registered:
			return k, nil
		case <-k.done:
		case <-ctx.Done():
		}
		if _, err := c.wait(ctx, k); !errors.Is(err, wire.ErrAgain) {
			return nil, err
		}
	}
}

// deliverEvent adds an event to the backlog of each subscription that it names.
func (c *Client) deliverEvent(event wire.Reply) {
	backlogs := make([]*backlog, 0, 8)
	for _, id := range append(event.Also, event.ID) {
		if k := c.sent[id]; k != nil && k.backlog != nil {
			backlogs = append(backlogs, k.backlog)
		}
	}
	var t tuple.Tuple
	if len(event.Tuples) > 0 {
		t = event.Tuples[0]
	}
	c.pool.history.add(t, backlogs...)
}

func (f *Feed) maintain(c *Client, k *call, op wire.Op) error {
	op.Wait = wire.Block
	for {
		c.mu.Lock()
		k.patient = true
		c.mu.Unlock()
		_, err := c.wait(f.ctx, k)
		if !errors.Is(err, wire.ErrAgain) {
			return err
		}
		if k, err = f.register(f.ctx, c, op); err != nil {
			return err
		}
		c.pool.history.add(tuple.Tuple{}, f.backlog)
	}
}

// Next returns the event after the one numbered after, and its own number. A gap
// is [events.ErrMissed], with the number to go on from. Once the feed has ended and
// its events are read, the error is the cause.
func (f *Feed) Next(ctx context.Context, after uint64) (tuple.Tuple, uint64, error) {
	for {
		ended := context.Cause(f.ctx)
		t, number, more := f.backlog.next(after)
		switch {
		case ctx.Err() != nil:
			return tuple.Tuple{}, after, ctx.Err()
		case more == nil && t.IsZero():
			return t, number, events.ErrMissed
		case more == nil:
			return t, number, nil
		case ended != nil:
			return tuple.Tuple{}, after, ended
		}
		select {
		case <-more:
		case <-f.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// Close ends the subscriptions with a cause, and forgets the events that were not read.
func (f *Feed) Close(cause error) {
	f.end(cause)
	f.running.Wait()
	f.backlog.close()
}
