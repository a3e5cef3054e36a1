package remote

import (
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/fault"
)

const (
	// callOverhead is what a call in progress counts for besides its frame: mostly its goroutine.
	callOverhead = 8 << 10
	// ownShare is what each connection may hold whatever the others do, so that a
	// flood elsewhere refuses none of a modest client's calls or renewals.
	ownShare = 256 << 10
)

// A budget bounds the memory that a server's calls hold: arguments that are
// arriving or in use, and answers that wait for a slow caller.
type budget struct {
	limit int
	held  atomic.Int64
}

// An account is one connection's part of a budget. A nil account allows everything.
type account struct {
	budget *budget
	held   atomic.Int64
}

func (a *account) reserve(bytes int) error {
	if a == nil {
		return nil
	}
	own, all := a.held.Add(int64(bytes)), a.budget.held.Add(int64(bytes))
	if own > ownShare && all > int64(a.budget.limit) {
		a.release(bytes)
		return fault.Limit("call memory", int(all), a.budget.limit)
	}
	return nil
}

func (a *account) release(bytes int) {
	if a != nil {
		a.held.Add(-int64(bytes))
		a.budget.held.Add(-int64(bytes))
	}
}
