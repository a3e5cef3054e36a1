package client

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

const (
	// receiptDelay is how long a receipt waits for an operation to ride on.
	receiptDelay = 50 * time.Millisecond
	// After idleDelay a session is renewed if anything waits in it, and otherwise closed.
	idleDelay = wire.SessionTerm / 3
)

// A session is the client's side of its place in the store. The client's mutex guards it.
type session struct {
	id   leasing.ID
	next uint64   // 0 until it is open
	from *contact // a member of the one epoch that the session lives in
	// heard counts the replies that have come through the outbox.
	heard uint64
	// owesReceipt says that the store waits to hear that something has arrived.
	owesReceipt bool
	// suspect says that the store no longer seems to know the session.
	suspect       bool
	busy          bool // a batch is in flight
	stopListening context.CancelFunc
}

// A pendingBatch is a batch that awaits its answer, and the calls in it.
type pendingBatch struct {
	wire.Batch[codec.Raw]
	session *session
	calls   []*call
	// mayHaveRun says that it must be repeated exactly, until the store answers.
	mayHaveRun bool
	answeredBy *contact
}

// send is the client's one sender. With one batch in flight at a time, whatever
// queues up meanwhile shares the next round trip and the next write to disk.
func (c *Client) send(ctx context.Context) {
	ctx, stopListeners := context.WithCancel(ctx)
	defer stopListeners()
	timer := time.NewTimer(idleDelay)
	defer timer.Stop()
	var b *pendingBatch
	var deadline time.Time
	due := false
	for round := range backoff.Attempts(ctx, shortestPause, longestPause) {
		for b == nil {
			var delay time.Duration
			if b, delay = c.nextBatch(ctx, due); delay < 0 || ctx.Err() != nil {
				return
			} else if b == nil {
				due = c.idle(ctx, timer, &deadline, delay)
			}
		}
		answer, err := c.submit(ctx, b)
		answered := len(b.calls)
		repeat, failed := c.handleResult(ctx, b, answer, err)
		if due, deadline = failed, (time.Time{}); !repeat {
			b = nil
		}
		if failed {
			round.Wake = c.pool.changed()
		} else {
			round.Progressed()
			c.gather(answered)
		}
	}
}

// gather lets the callers that were just answered queue their next operations,
// for as long as they keep coming. One that misses a batch waits for two.
func (c *Client) gather(answered int) {
	const patience = 16 // turns of the scheduler with nothing new
	for queued, idle := 0, 0; queued < answered && idle < min(answered, patience); idle++ {
		runtime.Gosched()
		c.mu.Lock()
		if len(c.queue) > queued {
			queued, idle = len(c.queue), -1
		}
		c.mu.Unlock()
	}
}

// idle waits for work, and reports whether the delay passed instead. Zero is no limit.
func (c *Client) idle(ctx context.Context, timer *time.Timer, deadline *time.Time, delay time.Duration) bool {
	var expired <-chan time.Time
	if delay > 0 {
		if at := time.Now().Add(delay); deadline.IsZero() || at.Before(*deadline) {
			*deadline = at
			timer.Reset(delay)
		}
		expired = timer.C
	}
	select {
	case <-expired:
		*deadline = time.Time{}
		return true
	case <-c.work:
	case <-ctx.Done():
	}
	return false
}

// nextBatch returns what to send, or else how long to wait: 0 for good, or -1 once closed.
func (c *Client) nextBatch(ctx context.Context, due bool) (*pendingBatch, time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = slices.DeleteFunc(c.queue, func(k *call) bool { return k.finished })
	s := c.session
	if s == nil || s.next == 0 {
		switch {
		case c.closed:
			return nil, -1
		case len(c.queue) == 0:
			return nil, 0
		case s == nil:
			s = &session{id: wire.NewLeaseID()}
			c.session = s
		}
		return &pendingBatch{Batch: wire.Batch[codec.Raw]{Session: s.id}, session: s}, 0
	}
	if !due && !c.closed && !s.suspect && len(c.queue)+len(c.returns) == 0 {
		if s.owesReceipt {
			return nil, receiptDelay
		}
		return nil, idleDelay
	}

	b := &pendingBatch{Batch: wire.Batch[codec.Raw]{Session: s.id, Number: s.next, Heard: s.heard}, session: s}
	b.Returns, c.returns = c.returns, nil
	c.fill(ctx, b)
	b.Close = c.closed || due && !s.owesReceipt && len(c.sent) == 0
	s.owesReceipt, s.suspect, s.busy = false, false, true
	return b, 0
}

// fill moves as many calls as fit from the queue to b.
func (c *Client) fill(ctx context.Context, b *pendingBatch) {
	now, size, n := time.Now(), 0, 0
	for _, k := range c.queue {
		if size += len(k.op); size > wire.MaxBatchSize {
			break
		}
		n++
	}
	b.calls, b.Ops = slices.Clone(c.queue[:n]), make([]codec.Raw, n)
	c.queue = slices.Delete(c.queue, 0, n)
	for i, k := range b.calls {
		b.Ops[i], k.sentAt, c.sent[k.id] = k.op, now, k
		if k.patient {
			c.startListening(ctx, b.session)
		}
	}
}

func (c *Client) submit(ctx context.Context, b *pendingBatch) (answer wire.Answer, err error) {
	err = c.tryOnce(ctx, func(at *contact) (err error) {
		answer, err = remote.Call[wire.Answer](ctx, at.route, wire.MethodSubmit, &b.Batch, remote.Idempotent)
		if err == nil {
			b.answeredBy = at
			c.adopt(at) // A store that has been written to is established, whatever its item says.
		}
		b.mayHaveRun = b.mayHaveRun || errors.Is(err, remote.ErrOutcomeUnknown) || ctx.Err() != nil
		return err
	})
	if err == nil && len(answer.Replies) != len(b.Ops) {
		return answer, fault.Invalidf("the store gave %d replies for %d operations", len(answer.Replies), len(b.Ops))
	}
	return answer, err
}

// handleResult acts on the result of sending b. It reports whether b must be sent again
// as it is, and whether to pause first.
func (c *Client) handleResult(ctx context.Context, b *pendingBatch, answer wire.Answer, err error) (repeat, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := b.session
	if err == nil {
		s.next, s.busy, s.from = answer.Next, false, b.answeredBy
		for _, reply := range answer.Replies {
			if c.deliver(s, reply); reply.Pending {
				c.startListening(ctx, s)
			}
		}
		if b.Close {
			c.endSession()
		}
		return false, false
	}

	lost := errors.Is(err, wire.ErrNoSession)
	if repeat = b.mayHaveRun && b.Number != 0 && !lost; !b.mayHaveRun {
		c.requeue(b)
	}
	switch {
	case lost:
		c.endSession()
	case errors.Is(err, ErrNoStore):
		patience := c.patience()
		c.abandonAll(err, func(k *call) bool { return !k.patient && time.Since(k.queued) >= patience })
	default: // Such as a full disk. What waits in the store goes on waiting.
		c.abandonAll(err, func(k *call) bool { return !k.pending })
	}
	return repeat, !lost
}

// requeue puts back what a batch that did not run was carrying.
func (c *Client) requeue(b *pendingBatch) {
	for _, k := range b.calls {
		delete(c.sent, k.id)
	}
	c.queue, c.returns = append(b.calls, c.queue...), append(b.Returns, c.returns...)
	aside := slices.DeleteFunc(slices.Clone(c.queue), func(k *call) bool { return k.kind != wire.SetAside })
	c.queue = append(aside, slices.DeleteFunc(c.queue, func(k *call) bool { return k.kind == wire.SetAside })...) // They stay first.
	b.session.owesReceipt, b.session.busy = b.Number != 0, false
}

// deliver hands a reply to its call, unless that was given up.
func (c *Client) deliver(s *session, reply wire.Reply) {
	k := c.sent[reply.ID]
	if k != nil {
		k.from = s.from
	}
	switch {
	case reply.Event:
		c.deliverEvent(reply)
	case k == nil:
	case reply.Pending:
		if k.pending = true; k.onPending != nil {
			k.onPending(k.sentAt)
		}
	default:
		delete(c.sent, k.id)
		s.owesReceipt = s.owesReceipt || k.kind == wire.Take && reply.Tuples != nil
		if k.misfits != nil && reply.Tuples != nil {
			k.aside = c.setAside(k.id, k.misfits(reply.Tuples))
		}
		k.finish(reply, reply.Err())
	}
}

// endSession forgets a session that the store no longer has.
func (c *Client) endSession() {
	if stop := c.session.stopListening; stop != nil {
		stop()
	}
	for _, k := range c.sent {
		if k.repeatable() {
			k.finish(wire.Reply{}, wire.ErrAgain)
		} else {
			k.finish(wire.Reply{}, errOutcomeUnknown(wire.ErrNoSession))
		}
	}
	for _, k := range c.queue {
		if k.kind == wire.SetAside && !k.finished {
			k.finish(wire.Reply{}, wire.ErrNoSession)
		}
	}
	clear(c.sent)
	c.session, c.returns = nil, nil
}

func (c *Client) startListening(ctx context.Context, s *session) {
	if s.stopListening == nil {
		ctx, s.stopListening = context.WithCancel(ctx)
		c.running.Go(func() { c.listen(ctx, s) })
	}
}

// listen follows the session's outbox from leader to leader.
func (c *Client) listen(ctx context.Context, s *session) {
	from := wire.Listen{Session: s.id}
	for round := range backoff.Attempts(ctx, shortestPause, longestPause) {
		err := c.tryOnce(ctx, func(at *contact) error {
			for replies, err := range remote.Stream[[]wire.Reply](ctx, at.route, wire.MethodListen, from, remote.Idempotent) {
				if errors.Is(err, remote.ErrOutcomeUnknown) {
					return fault.Errorf(remote.ErrUnreachable, "%w", err)
				} else if err != nil {
					return err
				}
				round.Progressed()
				from.Heard = c.hear(s, replies)
			}
			return nil
		})
		if errors.Is(err, wire.ErrNoSession) {
			c.mu.Lock()
			s.suspect = true
			c.mu.Unlock()
			c.work.Notify()
		}
		round.Wake = c.pool.changed()
	}
}

func (c *Client) hear(s *session, replies []wire.Reply) (heard uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == s {
		for _, reply := range replies {
			c.deliver(s, reply)
		}
	}
	s.heard += uint64(len(replies))
	s.owesReceipt = true
	c.work.Notify()
	return s.heard
}
