package leasing

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

const (
	// The wall clock is compared with the monotonic one every clockCheck. A
	// difference of clockJump suggests that the host slept.
	clockCheck = 500 * time.Millisecond
	clockJump  = time.Second

	// maxRetryPause is the longest wait after a renewal failed, and the most that
	// a renewal is brought forward to join a batch.
	maxRetryPause = time.Second
	maxCallTime   = 10 * time.Second
)

// A Renewer keeps leases from one grantor alive. It renews each after about a
// third of its term, in batches, and at once when the host seems to have slept.
// A failure that may pass is retried until the term runs out. A Renewer is safe
// for concurrent use, and none of its methods waits for a renewal.
type Renewer struct {
	client  Client
	start   time.Time
	wake    wake.Signal
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// held has each lease until a renewal should be sent or it is over, whichever is first.
	held     lease.Table[ID, *Held]
	closed   bool
	nextWake time.Duration
}

// NewRenewer returns a renewer with no leases. Its calls see ctx's values;
// ctx's cancellation is ignored. Close it when done.
func NewRenewer(ctx context.Context, client Client) *Renewer {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	r := &Renewer{client: client, start: time.Now(), wake: wake.NewSignal(), stop: stop, nextWake: Forever}
	r.running.Go(func() { r.run(ctx) })
	return r
}

func (r *Renewer) now() time.Duration { return time.Since(r.start) }

// Keep starts to renew l. Keeping the same lease again replaces its settings.
func (r *Renewer) Keep(l Lease, config KeepConfig) *Held {
	r.mu.Lock()
	defer r.mu.Unlock()
	h, ok := r.held.Peek(l.ID)
	if !ok {
		h = &Held{renewer: r, id: l.ID}
	}
	if r.closed {
		r.drop(h, remote.ErrClosed)
		return h
	}
	h.ask, h.onEnd, h.until = cmp.Or(config.Term, l.Term), config.OnEnd, Forever
	if !config.Until.IsZero() {
		h.until = config.Until.Sub(r.start)
	}
	if config.Since.IsZero() {
		config.Since = time.Now()
	}
	r.granted(h, l.Term, config.Since.Sub(r.start))
	return h
}

// granted schedules what follows a grant whose request was sent at since.
func (r *Renewer) granted(h *Held, term, since time.Duration) {
	h.granted, h.deadline, h.lastFailure = term, lease.After(since, term), nil
	renewAt := Forever
	if h.deadline < h.until {
		renewAt = lease.After(since, term/3-rand.N(max(term/20, 1)))
	}
	r.schedule(h, renewAt)
}

func (r *Renewer) schedule(h *Held, renewAt time.Duration) {
	h.renewAt = renewAt
	next := min(renewAt, h.end())
	r.held.Grant(h.id, h, next, 0)
	if next < r.nextWake {
		r.nextWake = next
		r.wake.Notify()
	}
}

// drop forgets h. It returns h's callback, to be run once the mutex is released.
func (r *Renewer) drop(h *Held, cause error) (notify func()) {
	if h.err != nil {
		return func() {}
	}
	h.err = cause
	if h.done != nil {
		close(h.done)
	}
	r.held.Remove(h.id)
	onEnd := h.onEnd
	return func() {
		if onEnd != nil {
			onEnd(cause)
		}
	}
}

func (r *Renewer) run(ctx context.Context) {
	stack := network.From(ctx)
	clockOffset := func() time.Duration { return time.Duration(stack.WallClock().UnixNano()) - r.now() }
	lastOffset := clockOffset()
	for {
		offset := clockOffset()
		jumped := (offset - lastOffset).Abs() > clockJump
		lastOffset = offset

		r.mu.Lock()
		now := r.now()
		taken, notifications := r.takeDue(now, jumped)
		for batch := range slices.Chunk(taken, maxBatch) {
			r.startRenewal(ctx, batch, now)
		}
		var due <-chan time.Time
		if r.nextWake = r.held.Next(); r.nextWake != Forever {
			r.nextWake = min(r.nextWake, now+clockCheck)
			due = time.After(r.nextWake - now)
		}
		r.mu.Unlock()

		for _, notify := range notifications {
			notify()
		}
		select {
		case <-due:
		case <-r.wake:
		case <-ctx.Done():
			return
		}
	}
}

// takeDue returns the leases to renew now, with those that would follow shortly. It drops those that are over.
func (r *Renewer) takeDue(now time.Duration, all bool) (due []*Held, notifications []func()) {
	horizon := now
	if all {
		horizon = Forever - 1
	}
	var others []*Held
	for r.held.Next() <= horizon {
		for _, h := range r.held.Expire(horizon) {
			switch {
			case h.end() <= now:
				notifications = append(notifications, r.drop(h, h.whyEnded()))
			case h.renewAt <= horizon:
				due, h.renewAt = append(due, h), Forever
			default:
				others = append(others, h)
			}
		}
		if len(due) > 0 {
			horizon = max(horizon, now+pauseFor(due[0]))
		}
	}
	for _, h := range slices.Concat(due, others) {
		r.schedule(h, h.renewAt)
	}
	return due, notifications
}

func pauseFor(h *Held) time.Duration { return min(h.granted/10, maxRetryPause) }

func (r *Renewer) startRenewal(ctx context.Context, batch []*Held, now time.Duration) {
	asks := make([]Lease, len(batch))
	timeout := maxCallTime
	for i, h := range batch {
		asks[i] = Lease{ID: h.id, Term: h.ask}
		if h.until != Forever {
			if h.ask == Any {
				asks[i].Term = h.granted
			}
			asks[i].Term = min(asks[i].Term, h.until-now)
		}
		timeout = min(timeout, h.granted/2)
	}
	r.running.Go(func() {
		callCtx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		renewals, err := r.client.Renew(callCtx, asks...)
		for _, notify := range r.applyRenewals(batch, renewals, err, now) {
			notify()
		}
	})
}

func (r *Renewer) applyRenewals(batch []*Held, renewals []Renewal, callErr error, sent time.Duration) (notifications []func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, h := range batch {
		renewal := Renewal{Err: callErr}
		if callErr == nil {
			renewal = renewals[i]
		}
		switch {
		case h.err != nil:
		case renewal.Err == nil:
			r.granted(h, renewal.Term, sent)
		case isDefinite(renewal.Err):
			notifications = append(notifications, r.drop(h, renewal.Err))
		default:
			h.lastFailure = renewal.Err
			r.schedule(h, r.now()+pauseFor(h))
		}
	}
	return notifications
}

// isDefinite reports whether asking again cannot help. A refused connection is
// not the grantor's word: its key may be in the middle of a change.
func isDefinite(err error) bool {
	return !errors.Is(err, remote.ErrUnreachable) &&
		fault.IsAny(err, ErrUnknownLease, remote.ErrInvalid, remote.ErrDenied, remote.ErrNoMethod, remote.ErrClosed)
}

// Close stops renewing, and waits for callbacks. The leases are left to run
// out; each [Held] ends with [remote.ErrClosed], without its OnEnd.
func (r *Renewer) Close() error {
	r.mu.Lock()
	held := r.held
	r.held, r.closed = lease.Table[ID, *Held]{}, true
	for saved := range held.Unordered(0) {
		r.drop(saved.Value, remote.ErrClosed)
	}
	r.mu.Unlock()
	r.stop()
	r.running.Wait()
	return nil
}
