package registrar

import (
	"time"

	"golang.org/x/sys/unix"
)

// timeAsleep returns how long the machine has been suspended since it booted.
func timeAsleep() (slept time.Duration, known bool) {
	var awake, all unix.Timespec
	known = unix.ClockGettime(unix.CLOCK_MONOTONIC, &awake) == nil && unix.ClockGettime(unix.CLOCK_BOOTTIME, &all) == nil
	// Rounding hides the time between the two calls.
	return time.Duration(all.Nano() - awake.Nano()).Round(time.Second), known
}
