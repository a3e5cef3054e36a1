package server

import (
	"cmp"

	"github.com/djinn/djinn/internal/base/memory"
)

// shares are the limits that only the memory budget sets, in bytes unless they are counts.
type shares struct {
	storeEvents, nodeEvents               int
	historyBytes                          int
	httpConnections, httpStreams          int
	httpReplayBytes, httpRequestBodyBytes int
	setsStoreCap                          bool // the user did not
}

// divide gives each limit that config leaves at zero its part of the memory budget, and returns the rest.
// The numbers are those of a budget of 4 GiB.
func divide(budget memory.Budget, config *Config) shares {
	setsStoreCap := config.Store.MaxBytes == 0
	for limit, atFull := range map[*int]int{
		&config.Store.MaxBytes:     1 << 30,
		&config.Store.MaxWaiters:   100_000,
		&config.Store.MaxLeases:    1_000_000,
		&config.Limits.Items:       250_000,
		&config.Limits.ItemBytes:   256 << 20,
		&config.Limits.Watches:     32768,
		&config.Limits.Connections: 16384,
		&config.Limits.CallMemory:  256 << 20,
		&config.Bus.KeepBytes:      64 << 20,
		&config.Bus.Subscriptions:  16384,
	} {
		*limit = cmp.Or(*limit, budget.Scale(atFull))
	}
	return shares{
		setsStoreCap: setsStoreCap, historyBytes: budget.Scale(16 << 20),
		storeEvents: budget.Scale(128 << 20), nodeEvents: budget.Scale(128 << 20),
		httpConnections: min(budget.Scale(16384), 4096), httpStreams: min(budget.Scale(1024), 256),
		httpReplayBytes: budget.Scale(256 << 20), httpRequestBodyBytes: budget.Scale(128 << 20),
	}
}
