// Package flow bounds what is in flight, such as the window of a sender that does not wait for each answer.
package flow

import "time"

// Horizon is about the longest that a full window takes to get through. So it is
// the longest round trip that a window hides, and the longest that other calls on a slow link queue behind one.
const Horizon = 200 * time.Millisecond

// A Window says how many bytes to keep in flight: a floor, and what has lately got through
// within one Horizon. While it is what holds the sender back, it doubles with each round
// trip. It falls to the floor after a lull. The zero value has seen no traffic.
type Window struct {
	began             time.Time // of the current period
	current, previous int64
}

// Add records that bytes have got through.
func (w *Window) Add(bytes int, now time.Time) {
	w.advance(now)
	w.current += int64(bytes)
}

// Size returns the window, from least to most. If those cross, least counts.
func (w *Window) Size(least, most int, now time.Time) int {
	w.advance(now)
	return max(least, int(min(int64(least)+max(w.current, w.previous), int64(most))))
}

func (w *Window) advance(now time.Time) {
	switch age := now.Sub(w.began); {
	case age >= 2*Horizon:
		*w = Window{began: now}
	case age >= Horizon:
		*w = Window{began: w.began.Add(Horizon), previous: w.current}
	}
}
