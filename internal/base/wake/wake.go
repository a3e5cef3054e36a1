// Package wake holds the ways in which one goroutine tells others to look again.
// Unlike sync.Cond, each can be waited for in a select.
package wake

import (
	"context"
	"sync"
	"time"
)

// A Signal wakes the one goroutine that receives from it. Notices that come
// while it is busy count as one.
type Signal chan struct{}

// NewSignal returns a Signal with no notice pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A Broadcast wakes everyone who waits for some state to change. The mutex that
// guards that state guards the Broadcast too. The zero value is ready to use.
type Broadcast struct {
	next chan struct{} // nil while nobody waits, so that Notify allocates nothing
}

// Next returns a channel that the next Notify closes.
func (b *Broadcast) Next() <-chan struct{} {
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Notify wakes those who wait now.
func (b *Broadcast) Notify() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Wait releases mu until the next Notify or the end of ctx, and then holds it again.
// It fails only when ctx ends first.
func (b *Broadcast) Wait(ctx context.Context, mu sync.Locker) error {
	next := b.Next()
	mu.Unlock()
	defer mu.Lock()
	return On(ctx, next)
}

// On waits to receive from c. It fails only when ctx ends first.
func On[T any](ctx context.Context, c <-chan T) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// After waits for d. It fails only when ctx ends first.
func After(ctx context.Context, d time.Duration) error { return On(ctx, time.After(d)) }

// Within waits for d, or less if c is ready or ctx ends.
func Within(ctx context.Context, d time.Duration, c <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-c:
	case <-ctx.Done():
	}
}

// Every calls do at each interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); On(ctx, ticks) == nil; {
		do()
	}
}
