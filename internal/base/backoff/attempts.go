// Package backoff paces retries.
package backoff

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
)

// An Attempt is one round of [Attempts].
type Attempt struct {
	// Wake, if the round sets it, cuts short the pause that follows.
	Wake <-chan struct{}

	progressed bool
}

// Progressed says that the round got somewhere: the next follows at once, and
// the pauses start again from the shortest.
func (a *Attempt) Progressed() { a.progressed = true }

// Attempts yields at once, and again after each pause, until ctx ends. Pauses
// double from shortest to longest, each cut by up to half at random so that many
// retrying peers drift apart. They start again after a round that lasted for more
// than the longest, such as a connection that served for a while.
func Attempts(ctx context.Context, shortest, longest time.Duration) iter.Seq[*Attempt] {
	return func(yield func(*Attempt) bool) {
		var pause time.Duration
		for ctx.Err() == nil {
			var attempt Attempt
			began := time.Now()
			if !yield(&attempt) {
				return
			}
			if attempt.progressed || time.Since(began) > longest {
				pause = 0
			}
			if !attempt.progressed {
				pause = min(max(2*pause, shortest), longest)
				wake.Within(ctx, pause-rand.N(pause/2+1), attempt.Wake)
			}
		}
	}
}
