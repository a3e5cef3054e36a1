// Package backoff paces retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff yields pauses that double from Min to Max, each cut by up to half
// at random so that many retrying peers drift apart.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last - rand.N(b.last/2+1)
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }

// Wait pauses for Next, or until wake is ready. It fails only when ctx ends. Wake may be nil.
func (b *Backoff) Wait(ctx context.Context, wake <-chan struct{}) error {
	select {
	case <-time.After(b.Next()):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}
