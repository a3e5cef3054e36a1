package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// backlog bounds the events that wait for a slow reader.
var backlog = sequence.Limits{Count: 65536, Bytes: 16 << 20}

// A Feed merges the events of one subscription in each of some stores. It
// subscribes again whenever a session is lost, and marks the gap.
type Feed struct {
	log     *sequence.Log[tuple.Tuple] // the zero Tuple marks a gap
	ctx     context.Context            // ends with the feed, and its cause says why
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

// Subscribe runs the Subscribe operation that op gives for each client. Every event
// after it returns is delivered or reported missed. Ctx bounds the subscribing only.
func Subscribe(ctx context.Context, clients []*Client, op wire.Op) (*Feed, error) {
	f := &Feed{log: sequence.New[tuple.Tuple](backlog, 0)}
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
		k := &call{onPending: func(time.Time) { close(registered) }, onEvent: f.receive}
		if err := c.start(ctx, k, op); err != nil {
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

func (f *Feed) receive(event wire.Reply) {
	var t tuple.Tuple
	if len(event.Tuples) > 0 {
		t = event.Tuples[0]
	}
	f.log.Append(t, t.Size())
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
		f.log.Append(tuple.Tuple{}, 0)
	}
}

// Next returns the event after the one numbered after, and its own number. A gap
// is [events.ErrMissed], with the number to go on from. Once the feed has ended and
// its events are read, the error is the cause.
func (f *Feed) Next(ctx context.Context, after uint64) (tuple.Tuple, uint64, error) {
	f.log.Trim(after)
	var one [1]tuple.Tuple
	for {
		ended := context.Cause(f.ctx)
		batch := f.log.Read(after, one[:])
		switch {
		case ctx.Err() != nil:
			return tuple.Tuple{}, after, ctx.Err()
		case batch.Missed > 0:
			return tuple.Tuple{}, after + batch.Missed, events.ErrMissed
		case batch.More == nil && one[0].IsZero():
			return tuple.Tuple{}, batch.Last, events.ErrMissed
		case batch.More == nil:
			return one[0], batch.Last, nil
		case ended != nil:
			return tuple.Tuple{}, after, ended
		}
		select {
		case <-batch.More:
		case <-f.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// Close ends the subscriptions with a cause.
func (f *Feed) Close(cause error) {
	f.end(cause)
	f.running.Wait()
}
