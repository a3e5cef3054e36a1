package bus

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// queueLength is how many callbacks a Queue holds. Further messages wait at the daemon.
const queueLength = 1024

// A Listener is a subscription whose messages go to a callback.
type Listener struct {
	feed     *feed
	callback func(Message, error)
}

// An event is one callback that is due.
type event struct {
	listener *Listener
	message  Message
	err      error
}

// run reports false if the listener has been closed meanwhile.
func (e event) run() bool {
	if ctx := e.listener.feed.ctx; ctx.Err() != nil && errors.Is(context.Cause(ctx), remote.ErrClosed) {
		return false
	}
	e.listener.callback(e.message, e.err)
	return true
}

// Listen is Subscribe with a callback, which gets what [Subscription.Next] would
// return. It runs on the client's default queue: one goroutine, which takes the
// messages of all such listeners in turn.
func (c *Client) Listen(ctx context.Context, pattern string, callback func(Message, error), options ...SubscribeOption) (*Listener, error) {
	return c.ListenOn(ctx, c.mainQueue(), pattern, callback, options...)
}

// ListenOn is Listen with the callbacks on queue, which the caller dispatches.
func (c *Client) ListenOn(ctx context.Context, queue *Queue, pattern string, callback func(Message, error), options ...SubscribeOption) (*Listener, error) {
	l := &Listener{callback: callback}
	opened := make(chan struct{})
	var r reader
	var err error
	l.feed, err = c.openFeed(ctx, pattern, options, func(f *feed, delivery wire.Delivery) {
		if wake.On(f.ctx, opened) != nil {
			return
		}
		r.load(delivery)
		for message, ok, err := r.next(); ok; message, ok, err = r.next() {
			_ = wake.Send(f.ctx, queue.events, event{l, message, err})
		}
	})
	if err != nil {
		return nil, err
	}
	close(opened)
	c.spawn(func() {
		<-l.feed.done
		if err := context.Cause(l.feed.ctx); !errors.Is(err, remote.ErrClosed) {
			_ = wake.Send(c.ctx, queue.events, event{listener: l, err: err})
		}
	})
	return l, nil
}

// Close ends the subscription, and drops its callbacks that are still queued.
// A callback may call it.
func (l *Listener) Close() error {
	l.feed.close()
	return nil
}

// A Queue holds callbacks until they are dispatched, in the order that their
// messages arrived. It is safe for concurrent use, but only a single dispatching
// goroutine keeps that order.
type Queue struct {
	priority int
	events   chan event
}

// NewQueue returns an empty queue. In a [QueueGroup], a higher priority goes first.
func NewQueue(priority int) *Queue {
	return &Queue{priority: priority, events: make(chan event, queueLength)}
}

// Len returns how many callbacks are waiting.
func (q *Queue) Len() int { return len(q.events) }

// Poll runs the next callback if one is waiting, and reports whether it did.
func (q *Queue) Poll() bool {
	for {
		select {
		case e := <-q.events:
			if e.run() {
				return true
			}
		default:
			return false
		}
	}
}

// Dispatch waits for the next callback and runs it. It fails only when ctx ends.
func (q *Queue) Dispatch(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case e := <-q.events:
			if e.run() {
				return nil
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Run dispatches until ctx ends, and returns its error.
func (q *Queue) Run(ctx context.Context) error { return run(ctx, q.Dispatch) }

func run(ctx context.Context, dispatch func(context.Context) error) error {
	for {
		if err := dispatch(ctx); err != nil {
			return err
		}
	}
}

// A QueueGroup dispatches several queues as one. A callback runs only when every
// queue of higher priority is empty, and queues of equal priority take turns.
// One goroutine at a time may use it.
type QueueGroup struct {
	queues []*Queue // in the order to try them
}

// NewQueueGroup returns the group of these queues.
func NewQueueGroup(queues ...*Queue) *QueueGroup {
	byPriority := func(a, b *Queue) int { return cmp.Compare(b.priority, a.priority) }
	return &QueueGroup{queues: slices.SortedStableFunc(slices.Values(queues), byPriority)}
}

// Poll runs the most urgent callback if any is waiting, and reports whether it did.
func (g *QueueGroup) Poll() bool {
	for i, q := range g.queues {
		if q.Poll() {
			for ; i+1 < len(g.queues) && g.queues[i+1].priority == q.priority; i++ {
				g.queues[i], g.queues[i+1] = g.queues[i+1], q
			}
			return true
		}
	}
	return false
}

// Dispatch waits for a callback and runs the most urgent. It fails only when ctx ends.
func (g *QueueGroup) Dispatch(ctx context.Context) error {
	for ctx.Err() == nil {
		if g.Poll() {
			return nil
		}
		cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}}
		for _, q := range g.queues {
			cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(q.events)})
		}
		if chosen, value, _ := reflect.Select(cases); chosen > 0 && value.Interface().(event).run() {
			return nil
		}
	}
	return ctx.Err()
}

// Run dispatches until ctx ends, and returns its error.
func (g *QueueGroup) Run(ctx context.Context) error { return run(ctx, g.Dispatch) }
