package bus

import (
	"context"
	"fmt"
	"math/bits"
	"strconv"
	"sync"

	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// requests matches replies to the callers that wait for them.
type requests struct {
	mu      sync.Mutex
	inbox   *feed // the one subscription for all replies; nil until the first request
	waiting map[string]chan<- reply
}

type reply struct {
	message Message
	err     error
}

// Request publishes a message and returns the first reply. If no subscription
// matches it fails at once, with [ErrNoListeners]. Otherwise only the context
// ends the wait, so give it a deadline.
func (c *Client) Request(ctx context.Context, subject string, fields any) (Message, error) {
	inbox := c.inbox + wire.RequestLabel + strconv.FormatUint(c.inboxes.Add(1), 36)
	replies := make(chan reply, 1)
	defer c.requests.forget(inbox)
	err := withRecord(subject, fields, []SendOption{ReplyTo(inbox)}, func(record wire.Record) error {
		if err := c.requests.expect(c, inbox, replies).confirmation(ctx); err != nil {
			return err
		}
		return c.outbox.Add(ctx, record)
	})
	if err != nil {
		return Message{}, err
	}
	select {
	case r := <-replies:
		return r.message, r.err
	case <-ctx.Done():
		return Message{}, fmt.Errorf("waiting for a reply on %s: %w", subject, c.link.Explain(ctx.Err()))
	case <-c.ctx.Done():
		return Message{}, remote.ErrClosed
	}
}

// expect routes the answer for inbox to replies, and returns the subscription that it will come by.
func (r *requests) expect(c *Client, inbox string, replies chan<- reply) *feed {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting[inbox] = replies
	if r.inbox == nil || r.inbox.ctx.Err() != nil {
		r.inbox = c.startFeed(c.inbox+wire.RequestLabel+"*", "", func(_ *feed, delivery wire.Delivery) {
			frame := delivery.FrameSize()
			for i := range delivery.Parcels {
				p := &delivery.Parcels[i]
				records := p.Unpack(frame)
				for left := p.Mask; left != 0; left &= left - 1 {
					message := newMessage(p, bits.TrailingZeros64(left), records.Next())
					r.answer(message.Subject, message, nil)
				}
			}
			if delivery.Return != nil {
				delivery.Return()
			}
		})
	}
	return r.inbox
}

func (r *requests) forget(inbox string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.waiting, inbox)
}

func (r *requests) answer(inbox string, message Message, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case r.waiting[inbox] <- reply{message, err}:
	default: // The caller has gone, or has its answer.
	}
}
