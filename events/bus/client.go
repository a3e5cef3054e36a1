// Package bus publishes and subscribes by subject.
//
// A subject is dotted labels, such as "sensor.kitchen.temp". In a pattern, "*"
// stands for one label and a final ">" for one or more. A client attaches to
// the daemon of one server, and reaches the clients of every server in its group.
//
// A subscription gets each source's messages in order and once. Where it cannot,
// it is told so by a [LossError].
//
// The fields of a message can be given as a struct, a map, a [tuple.Tuple], a
// [json.RawMessage] that holds an object, a slice of [Field], a received
// [Message], or nil for none.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/client"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

var (
	// ErrFull says that Send found the client's buffer full, and sent nothing.
	// It also matches [remote.ErrLimit].
	ErrFull = client.ErrFull
	// ErrNoListeners says that no subscription matched a request, so nobody got it.
	ErrNoListeners = wire.ErrNoListeners
	// ErrAborted says that none of a transaction's messages were published.
	ErrAborted = wire.ErrAborted
)

// closingTime is how long Close waits for a daemon to take what is buffered.
const closingTime = 2 * time.Second

// A Client is one source of messages, and holds any number of subscriptions.
// It is safe for concurrent use. Calls that need a daemon wait for one as long
// as their context allows.
type Client struct {
	key, source uuid.UUID
	inbox       string // the prefix of its inboxes
	link        *client.Link
	outbox      *client.Outbox
	logger      *slog.Logger
	inboxes     atomic.Uint64
	requests    requests
	mainQueue   func() *Queue

	ctx     context.Context // ends with the cause remote.ErrClosed
	stop    context.CancelCauseFunc
	closing sync.Once

	mu      sync.Mutex
	running sync.WaitGroup // added to only under mu, while ctx lasts
	refusal error          // the first since the last Flush
}

// New returns a client of the servers that finder finds. Programs usually call
// Node.Bus instead. The client sees ctx's values; its cancellation is ignored.
// A nil logger means [slog.Default].
func New(ctx context.Context, finder *discovery.Finder, logger *slog.Logger) *Client {
	c := &Client{key: uuid.New(), link: client.NewLink(finder), logger: cmp.Or(logger, slog.Default())}
	c.source = wire.SourceOf(c.key)
	c.inbox = wire.InboxOf(c.source)
	c.requests.waiting = map[string]chan<- reply{}
	c.ctx, c.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	c.outbox = client.NewOutbox(c.ctx, c.link, c.key, c.refused)
	c.mainQueue = sync.OnceValue(func() *Queue {
		queue := NewQueue(0)
		c.spawn(func() { _ = queue.Run(c.ctx) }) // it fails only by ending
		return queue
	})
	c.spawn(func() { c.outbox.Run(c.ctx) })
	return c
}

// spawn runs f until Close has waited for it, and reports false if it is too late.
func (c *Client) spawn(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.running.Go(f)
	return true
}

// Source returns the ID that this client's messages carry.
func (c *Client) Source() uuid.UUID { return c.source }

// A SendOption changes one message.
type SendOption struct{ reply string }

// ReplyTo gives a message a subject for answers, such as one from [Client.NewInbox].
func ReplyTo(subject string) SendOption { return SendOption{reply: subject} }

// NewInbox returns a new subject that only this client can subscribe to. No
// wildcard matches it, and messages to it travel point to point.
func (c *Client) NewInbox() string { return c.inbox + strconv.FormatUint(c.inboxes.Add(1), 10) }

// withRecord encodes and checks a message, and passes it to use, which must copy its body to keep it.
func withRecord(subject string, fields any, options []SendOption, use func(wire.Record) error) error {
	record := wire.Record{Subject: subject}
	for _, option := range options {
		record.Reply = option.reply
	}
	return withBody(fields, func(body codec.Raw) error {
		record.Body = body
		if err := record.Check(); err != nil {
			return err
		}
		return use(record)
	})
}

// Send puts a message in the client's buffer, and never blocks. If the buffer is
// full it returns [ErrFull].
func (c *Client) Send(subject string, fields any, options ...SendOption) error {
	return withRecord(subject, fields, options, c.outbox.TryAdd)
}

// SendReply is Send to the reply subject of request.
func (c *Client) SendReply(request Message, fields any, options ...SendOption) error {
	if request.Reply == "" {
		return fault.Invalidf("the message on %s has no reply subject", request.Subject)
	}
	return c.Send(request.Reply, fields, options...)
}

// Publish is Send, but waits for room in the buffer.
func (c *Client) Publish(ctx context.Context, subject string, fields any, options ...SendOption) error {
	return withRecord(subject, fields, options, func(record wire.Record) error { return c.outbox.Add(ctx, record) })
}

// Flush waits until a daemon has every message sent so far. If any were refused
// since the last Flush, as by an ACL, it returns the first reason.
func (c *Client) Flush(ctx context.Context) error {
	if err := c.outbox.Flush(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.refusal
	c.refusal = nil
	return err
}

func (c *Client) refused(request string, err error) {
	if request != "" {
		c.requests.answer(request, Message{}, err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal == nil {
		c.refusal = err
		c.logger.Warn("the bus refused a message", "err", err)
	}
}

// Close waits up to two seconds for a daemon to take what is buffered, and returns
// what Flush would. It then ends every subscription, and waits for the default
// queue's callback, which therefore must not call it.
func (c *Client) Close() (err error) {
	c.closing.Do(func() {
		ctx, cancel := context.WithTimeout(c.ctx, closingTime)
		defer cancel()
		if err = c.Flush(ctx); errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("buffered messages may not have reached the bus: %w", err)
		}
		c.mu.Lock()
		c.stop(remote.ErrClosed)
		c.mu.Unlock()
		c.running.Wait()
	})
	return err
}

// call calls a method of the daemon, again if need be.
func call[R any](ctx context.Context, c *Client, method string, arg any) (result R, err error) {
	if c.ctx.Err() != nil {
		return result, remote.ErrClosed
	}
	return client.Call[R](ctx, c.link, method, arg)
}
