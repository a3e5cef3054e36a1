package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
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
	next uint64   // the number of the oldest batch without an answer, or 0 until it is open
	from *contact // a member of the one epoch that the session lives in
	// window is how many batches the store lets it have in flight. Any store takes one.
	window int
	// heard counts the replies that have come through the outbox.
	heard uint64
	// owesReceipt says that the store waits to hear that something has arrived.
	owesReceipt bool
	// suspect says that the store no longer seems to know the session.
	suspect       bool
	stopListening context.CancelFunc
}

// nextBatch adds a batch to those in flight, or else returns how long to wait: 0 for good, or -1 once closed.
// Only with a leader that answers does a batch go ahead of the answer to the last.
func (c *Client) nextBatch(ctx context.Context, due, pipelined bool) (*pendingBatch, time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = slices.DeleteFunc(c.queue, func(k *call) bool { return k.finished })
	s, ahead := c.session, len(c.inFlight)
	hasWork := len(c.queue)+len(c.returns) > 0 || s != nil && s.suspect
	switch {
	case !c.gathered():
		return nil, 0
	case ahead > 0:
		if !pipelined || !hasWork || !c.hasRoom() {
			return nil, 0
		}
	case s == nil || s.next == 0:
		return c.openingBatch()
	case due || c.closed || hasWork:
	case s.owesReceipt:
		return nil, receiptDelay
	default:
		return nil, idleDelay
	}

	b := &pendingBatch{Batch: wire.Batch[encodedOp]{Session: s.id, Number: s.next + uint64(ahead), Ahead: uint8(ahead), Heard: s.heard}}
	b.Returns, c.returns = c.returns, nil
	c.fill(ctx, b)
	b.Close = ahead == 0 && (c.closed || due && !s.owesReceipt && len(c.sent) == 0)
	s.owesReceipt, s.suspect, c.inFlight = false, false, append(c.inFlight, b)
	return b, 0
}

func (c *Client) openingBatch() (*pendingBatch, time.Duration) {
	switch {
	case c.closed:
		return nil, -1
	case len(c.queue) == 0:
		return nil, 0
	case c.session == nil:
		c.session = &session{id: wire.NewLeaseID()}
	}
	c.inFlight = append(c.inFlight, &pendingBatch{Batch: wire.Batch[encodedOp]{Session: c.session.id}})
	return c.inFlight[0], 0
}

// fill moves as many calls as fit from the queue to b.
func (c *Client) fill(ctx context.Context, b *pendingBatch) {
	now, n := time.Now(), 0
	for _, k := range c.queue {
		if b.size+len(k.op) > wire.MaxBatchSize {
			break
		}
		b.size, n = b.size+len(k.op), n+1
	}
	b.calls, b.Ops = slices.Clone(c.queue[:n]), make([]encodedOp, n)
	c.queue, c.flying = slices.Delete(c.queue, 0, n), c.flying+n
	for i, k := range b.calls {
		b.Ops[i], k.sentAt, c.sent[k.id] = k.op, now, k
		if k.patient {
			c.startListening(ctx, c.session)
		}
	}
}

// handleAnswer takes the answer to the oldest batch in flight.
func (c *Client) handleAnswer(ctx context.Context, from *contact, answer wire.Answer) {
	b := c.inFlight[0]
	woken := b.calls[:0]
	defer func() {
		for _, k := range woken {
			k.wake()
		}
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.session
	c.inFlight, c.flying = slices.Delete(c.inFlight, 0, 1), c.flying-len(b.calls)
	s.next, s.from, s.window = answer.Next, from, min(int(answer.Window), wire.MaxWindow)
	for i, reply := range answer.Replies {
		if k := b.calls[i]; k.kind != wire.SetAside && !k.finished && k.id == reply.ID && !reply.Pending && !reply.Event {
			k.answered, woken = true, append(woken, k)
		}
		if c.deliver(s, reply); reply.Pending {
			c.startListening(ctx, s)
		}
	}
	c.waking.Add(int64(len(woken)))
	if b.Close {
		c.endSession()
	}
}

// handleFailure acts on the failure of the oldest batch in flight, and reports whether to pause.
// A batch stays as it is if it or a later one may have run.
func (c *Client) handleFailure(err error) (pause bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lost, oldest := errors.Is(err, wire.ErrNoSession), c.inFlight[0]
	noneRan := oldest.Number == 0 || lost && !oldest.mayHaveRun // None runs before the oldest.
	for n := len(c.inFlight); n > 0 && (noneRan || !c.inFlight[n-1].mayHaveRun); n-- {
		c.requeue(c.inFlight[n-1])
		c.inFlight = slices.Delete(c.inFlight, n-1, n)
	}
	switch {
	case lost:
		c.endSession()
	case catalog.LacksOperator(err):
		c.refuseLaterConditions(catalog.ExplainRefusal(err, "the store's server"))
	case errors.Is(err, ErrNoStore):
		patience := c.patience()
		c.abandonAll(err, func(k *call) bool { return !k.patient && time.Since(k.queued) >= patience })
	default: // Such as a full disk. What waits in the store goes on waiting.
		c.abandonAll(err, func(k *call) bool { return !k.pending })
	}
	return !lost
}

// requeue puts back what a batch that did not run was carrying.
func (c *Client) requeue(b *pendingBatch) {
	for _, k := range b.calls {
		delete(c.sent, k.id)
	}
	c.queue, c.returns = append(b.calls, c.queue...), append(b.Returns, c.returns...)
	aside := slices.DeleteFunc(slices.Clone(c.queue), func(k *call) bool { return k.kind != wire.SetAside })
	c.queue = append(aside, slices.DeleteFunc(c.queue, func(k *call) bool { return k.kind == wire.SetAside })...) // They stay first.
	c.session.owesReceipt, c.flying = b.Number != 0, c.flying-len(b.calls)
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
	c.session, c.inFlight, c.flying, c.returns = nil, nil, 0, nil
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
