package bus

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/client"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// A SubscribeOption changes a subscription.
type SubscribeOption func(*subscribeConfig)

type subscribeConfig struct{ group string }

// Share makes the subscription a member of a work-sharing group. Of the members
// whose patterns match a message, only one gets it.
func Share(group string) SubscribeOption { return func(c *subscribeConfig) { c.group = group } }

// A feed is a subscription at the daemon, with the goroutine that reads it.
type feed struct {
	*client.Feed
	link *client.Link
	ctx  context.Context // its cause says why the feed ended
	stop context.CancelCauseFunc
	done chan struct{}
}

func (c *Client) startFeed(pattern, group string, handle func(*feed, wire.Delivery)) *feed {
	request := wire.Subscribe{Key: c.key, Interests: []wire.Interest{{Pattern: pattern}}, Group: group}
	f := &feed{Feed: client.NewFeed(c.link, request), link: c.link, done: make(chan struct{})}
	f.ctx, f.stop = context.WithCancelCause(c.ctx)
	started := c.spawn(func() {
		defer close(f.done)
		f.stop(f.Run(f.ctx, func(delivery wire.Delivery) { handle(f, delivery) }))
	})
	if !started {
		close(f.done)
	}
	return f
}

// openFeed starts a feed and waits for its confirmation.
func (c *Client) openFeed(ctx context.Context, pattern string, options []SubscribeOption, handle func(*feed, wire.Delivery)) (*feed, error) {
	if err := subject.CheckPattern(pattern); err != nil {
		return nil, err
	}
	var config subscribeConfig
	for _, option := range options {
		option(&config)
	}
	f := c.startFeed(pattern, config.group, handle)
	if err := f.confirmation(ctx); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *feed) confirmation(ctx context.Context) error {
	if wake.IsClosed(f.Confirmed()) {
		return nil
	}
	select {
	case <-f.Confirmed():
		return nil
	case <-f.ctx.Done():
		return context.Cause(f.ctx)
	case <-ctx.Done():
		return f.link.Explain(ctx.Err())
	}
}

func (f *feed) close() {
	f.stop(remote.ErrClosed)
	<-f.done
}

// A Subscription yields the messages that match a pattern. While its holder is
// slow or out of reach, the daemon keeps them. It is safe for concurrent use.
type Subscription struct {
	feed       *feed
	deliveries chan wire.Delivery
	turn       chan struct{} // held by the caller that waits for a delivery

	mu     sync.Mutex
	reader reader
}

// Subscribe returns once every daemon in reach knows of the subscription, so it
// gets whatever is published from then on. The context bounds only that wait.
func (c *Client) Subscribe(ctx context.Context, pattern string, options ...SubscribeOption) (*Subscription, error) {
	s := &Subscription{deliveries: make(chan wire.Delivery, 1), turn: make(chan struct{}, 1)}
	var err error
	s.feed, err = c.openFeed(ctx, pattern, options, func(f *feed, delivery wire.Delivery) {
		_ = wake.Send(f.ctx, s.deliveries, delivery)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Next waits for the next message. After a [*LossError] the subscription goes
// on. Any other error is the context's, or says why the subscription has ended.
func (s *Subscription) Next(ctx context.Context) (Message, error) {
	if message, ok, err := s.poll(ctx); ok {
		return message, err
	}
	if err := wake.Send(ctx, s.turn, struct{}{}); err != nil {
		return Message{}, err
	}
	defer func() { <-s.turn }()
	for {
		if message, ok, err := s.poll(ctx); ok {
			return message, err
		}
		if delivery, err := wake.ReceiveWhile(ctx, s.feed.ctx, s.deliveries); err == nil {
			s.mu.Lock()
			s.reader.load(delivery)
			s.mu.Unlock()
		}
	}
}

// poll is Next, but reports false in place of waiting.
func (s *Subscription) poll(ctx context.Context) (_ Message, ok bool, _ error) {
	if s.feed.ctx.Err() != nil {
		return Message{}, true, context.Cause(s.feed.ctx)
	}
	if err := ctx.Err(); err != nil {
		return Message{}, true, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reader.next()
}

// Messages yields what Next returns, until an error that is no [*LossError] has
// been yielded. A later loop carries on where this one stopped.
func (s *Subscription) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			message, err := s.Next(ctx)
			if !yield(message, err) || err != nil && !errors.Is(err, ErrMissed) {
				return
			}
		}
	}
}

// Close ends the subscription. Messages that were not yet received are dropped.
func (s *Subscription) Close() error {
	s.feed.close()
	return nil
}
