package registrar

import (
	"time"

	"github.com/djinn/djinn/internal/lookup/history"
)

const (
	// minStep is the least jump of the clock that the history is corrected for.
	minStep = 10 * time.Second
	// settingTime is how long after a start a machine with no clock of its own may take to learn the time.
	settingTime = 15 * time.Minute
)

// A runClock dates the entries of one run. When the machine's clock is set, it goes on
// as before, and keeps the difference for the recorder to correct the whole run by.
type runClock struct {
	wall func() time.Time
	// step is how far the machine's clock has been set from this one.
	step time.Duration

	started, readAt time.Time // monotonic
	reading         time.Time
	slept           time.Duration
}

func newRunClock(wall func() time.Time) runClock {
	slept, _ := timeAsleep()
	return runClock{wall: wall, started: time.Now(), readAt: time.Now(), reading: wall(), slept: slept}
}

func (c *runClock) now() time.Time {
	reading, at := c.wall(), time.Now()
	if jump := reading.Sub(c.reading) - at.Sub(c.readAt); jump.Abs() >= minStep {
		slept, known := timeAsleep()
		jump, c.slept = jump-(slept-c.slept), slept
		// Any other jump forward is time that did pass, as while a virtual machine was paused.
		if jump <= -minStep || known && jump >= minStep && (at.Sub(c.started) < settingTime || jump > history.MaxAge) {
			c.step += jump
		}
	}
	c.reading, c.readAt = reading, at
	return reading.Add(-c.step)
}
