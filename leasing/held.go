package leasing

import (
	"context"
	"fmt"
	"time"
)

// KeepConfig says how a [Renewer] keeps one lease. The zero value keeps it for good.
type KeepConfig struct {
	// Since is when the request that granted the lease was sent. The term counts
	// from then, so the holder never outlasts the grantor. The default is now.
	Since time.Time
	// Term is what each renewal asks for. The default is the term first granted.
	Term time.Duration
	// Until is the desired end, at which the lease ends with [ErrFinished].
	Until time.Time
	// OnEnd is told when the lease is lost or finished, but not when the holder
	// releases or cancels it. It must not block for long, nor close the renewer.
	OnEnd func(cause error)
}

// A Held is a lease that a [Renewer] is keeping.
type Held struct {
	renewer *Renewer
	id      ID

	// The renewer's mutex guards the rest. Times count from the renewer's start.
	ask, granted    time.Duration
	until, deadline time.Duration
	renewAt         time.Duration // Forever during a renewal, and if there will be none
	onEnd           func(error)
	lastFailure     error
	err             error
	done            chan struct{} // nil until asked for
}

func (h *Held) end() time.Duration { return min(h.deadline, h.until) }

func (h *Held) whyEnded() error {
	switch {
	case h.deadline >= h.until:
		return ErrFinished
	case h.lastFailure != nil:
		return fmt.Errorf("%w: %w", ErrExpired, h.lastFailure)
	default:
		return ErrExpired
	}
}

// ID returns the lease's ID.
func (h *Held) ID() ID { return h.id }

// Done is closed when the lease is no longer kept.
func (h *Held) Done() <-chan struct{} {
	h.renewer.mu.Lock()
	defer h.renewer.mu.Unlock()
	if h.done == nil {
		if h.done = make(chan struct{}); h.err != nil {
			close(h.done)
		}
	}
	return h.done
}

// Err says why the lease is no longer kept, and is nil until then.
func (h *Held) Err() error {
	h.renewer.mu.Lock()
	defer h.renewer.mu.Unlock()
	return h.err
}

// Remaining is how long the lease is sure to last without another renewal.
func (h *Held) Remaining() time.Duration {
	h.renewer.mu.Lock()
	defer h.renewer.mu.Unlock()
	if h.err != nil {
		return 0
	}
	return max(h.deadline-h.renewer.now(), 0)
}

// Release stops renewing and lets the lease run out. Err becomes [ErrCancelled].
func (h *Held) Release() {
	h.renewer.mu.Lock()
	defer h.renewer.mu.Unlock()
	h.renewer.drop(h, ErrCancelled)
}

// Cancel stops renewing and ends the lease at the grantor.
func (h *Held) Cancel(ctx context.Context) error {
	h.Release()
	errs, err := h.renewer.client.Cancel(ctx, h.id)
	if err != nil {
		return err
	}
	return errs[0]
}
