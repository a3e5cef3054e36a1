package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/remote"
)

// leastHalf is the fewest calls that are worth a batch of their own while more are about to come.
const leastHalf = 8

// A pendingBatch is a batch that awaits its answer, and the calls in it.
type pendingBatch struct {
	wire.Batch[encodedOp]
	calls []*call
	size  int
	// mayHaveRun says that it must be repeated exactly, until the store answers.
	mayHaveRun bool
	// attempt is set while it is on its way to the sender's leader.
	attempt *remote.Pending[wire.Answer]
}

// A sender is the one goroutine that sends a client's batches and takes their answers,
// both in order. It alone changes the client's session and its batches in flight.
type sender struct {
	*Client
	// at is the member that gave the last answer, or nil after a failure.
	at *contact

	timer    *time.Timer
	deadline time.Time // of the timer, if it is running
	due      bool      // a batch must go even if it is empty
}

// send keeps batches in flight to a leader that answers. After any failure it goes back to
// the oldest, and looks for the store with that one alone.
func (c *Client) send(ctx context.Context) {
	ctx, stopListeners := context.WithCancel(ctx)
	defer stopListeners()
	s := &sender{Client: c, timer: time.NewTimer(idleDelay)}
	defer s.timer.Stop()
	defer s.recall(ctx)
	for round := range backoff.Attempts(ctx, shortestPause, longestPause) {
		oldest := s.pipeline(ctx)
		if oldest == nil {
			return
		}
		answer, err := s.submit(ctx, oldest)
		if s.due, s.deadline = false, (time.Time{}); err == nil {
			s.handleAnswer(ctx, s.at, answer)
		} else {
			s.at, s.due = nil, s.handleFailure(err)
		}
		if s.due {
			round.Wake = c.pool.changed()
		} else {
			round.Progressed()
		}
	}
}

// pipeline sends batches without waiting for the answers to earlier ones. It returns the
// oldest in flight when the store must be looked for, or nil when the client has closed.
func (s *sender) pipeline(ctx context.Context) *pendingBatch {
	for ctx.Err() == nil {
		s.collect(ctx)
		if s.at != nil && (s.at != s.leader.Load() || s.superseded(s.at)) {
			s.recall(ctx)
		}
		b, delay := s.nextBatch(ctx, s.due, s.at != nil)
		if delay < 0 {
			return nil
		}
		for _, b := range s.inFlight {
			if s.at == nil {
				return b
			}
			if b.attempt == nil {
				b.attempt = remote.Start[wire.Answer](ctx, s.at.route, wire.MethodSubmit, &b.Batch, flow.Sender{Work: s.work}, remote.Idempotent)
			}
		}
		s.due = b == nil && s.idle(ctx, delay)
	}
	return nil
}

// collect hands out the answers that have come, and stops the pipeline at a failure.
func (s *sender) collect(ctx context.Context) {
	for len(s.inFlight) > 0 && s.inFlight[0].attempt != nil {
		b := s.inFlight[0]
		answer, ended, err := b.attempt.Poll()
		if !ended {
			return
		}
		if s.noteResult(s.at, err); b.check(answer, err) != nil {
			s.recall(ctx)
			return
		}
		s.handleAnswer(ctx, s.at, answer)
		s.due, s.deadline = false, time.Time{}
	}
}

// recall leaves the leader. It waits for the end of each attempt, to learn which batches cannot have run.
func (s *sender) recall(ctx context.Context) {
	for _, b := range s.inFlight {
		for b.attempt != nil {
			if _, ended, err := b.attempt.Poll(); ended || wake.On(ctx, s.work) != nil {
				b.mayHaveRun = b.mayHaveRun || err == nil || errors.Is(err, remote.ErrOutcomeUnknown)
				b.attempt.Abandon()
				b.attempt = nil
			}
		}
	}
	s.at = nil
}

// submit sends b to whichever member leads, and waits for the answer.
func (s *sender) submit(ctx context.Context, b *pendingBatch) (answer wire.Answer, err error) {
	err = s.tryOnce(ctx, func(at *contact) (err error) {
		answer, err = remote.Call[wire.Answer](ctx, at.route, wire.MethodSubmit, &b.Batch, remote.Idempotent)
		if err == nil {
			s.at = at
			s.adopt(at) // A store that has been written to is established, whatever its item says.
		}
		b.mayHaveRun = b.mayHaveRun || errors.Is(err, remote.ErrOutcomeUnknown) || ctx.Err() != nil
		return err
	})
	return answer, b.check(answer, err)
}

func (b *pendingBatch) check(answer wire.Answer, err error) error {
	if err == nil && len(answer.Replies) != len(b.Ops) {
		return fault.Invalidf("the store gave %d replies for %d operations", len(answer.Replies), len(b.Ops))
	}
	return err
}

// gathered reports whether the queue is ready to go. It waits for the callers that were just answered,
// who are likely to call again, until it has half of all calls: the store then works on
// one half while this process works on the other.
func (c *Client) gathered() bool {
	waking := int(c.waking.Load())
	return waking == 0 || len(c.queue) >= max(waking+c.flying, leastHalf)
}

// idle waits for work or an answer, and reports whether the delay passed instead. Zero is no limit.
func (s *sender) idle(ctx context.Context, delay time.Duration) bool {
	var expired <-chan time.Time
	if delay > 0 {
		if at := time.Now().Add(delay); s.deadline.IsZero() || at.Before(s.deadline) {
			s.deadline = at
			s.timer.Reset(delay)
		}
		expired = s.timer.C
	}
	select {
	case <-expired:
		s.deadline = time.Time{}
		return true
	case <-s.work:
	case <-ctx.Done():
	}
	return false
}

// hasRoom reports whether another batch may join those in flight.
func (c *Client) hasRoom() bool {
	size := 0
	for _, b := range c.inFlight {
		size += b.size
	}
	closing := c.closed || slices.ContainsFunc(c.inFlight, func(b *pendingBatch) bool { return b.Close })
	return len(c.inFlight) < c.session.window && size < wire.MaxBatchSize && !closing
}
