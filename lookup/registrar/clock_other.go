//go:build !linux

package registrar

import "time"

func timeAsleep() (slept time.Duration, known bool) { return 0, false }
