package remote

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A callContext is a method's context. Many methods never ask whether theirs has
// ended, so it joins its parent and starts its timer only once one does.
type callContext struct {
	parent   context.Context // has no deadline
	deadline time.Time       // zero for none
	// reader, unless it is nil, is given up once the method may be about to wait.
	reader *readerLoan

	built atomic.Pointer[builtContext]
	mu    sync.Mutex // held to build
	ended bool
}

type builtContext struct {
	context.Context
	cancel    context.CancelCauseFunc
	stopTimer context.CancelFunc // nil without a deadline
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }
func (c *callContext) Done() <-chan struct{}       { return c.build().Done() }
func (c *callContext) Err() error                  { return c.build().Err() }

// Value lets package context find the built one, which it looks for only after Done or Err.
func (c *callContext) Value(key any) any {
	if built := c.built.Load(); built != nil {
		return built.Value(key)
	}
	return c.parent.Value(key)
}

func (c *callContext) build() *builtContext {
	if built := c.built.Load(); built != nil {
		return built
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.built.Load() == nil {
		c.reader.giveUp()
		built := new(builtContext)
		if built.Context, built.cancel = context.WithCancelCause(c.parent); c.ended {
			built.cancel(nil)
		} else if !c.deadline.IsZero() {
			built.Context, built.stopTimer = context.WithDeadline(built.Context, c.deadline)
		}
		c.built.Store(built)
	}
	return c.built.Load()
}

// cancel ends the context while the method runs. A nil cause means [context.Canceled].
func (c *callContext) cancel(cause error) { c.build().cancel(cause) }

// end ends the context once the method has returned.
func (c *callContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if built := c.built.Load(); built != nil {
		if built.cancel(nil); built.stopTimer != nil {
			built.stopTimer()
		}
	}
}
