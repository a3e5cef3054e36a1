package flow

import "github.com/djinn/djinn/internal/base/wake"

// These are parameters of remote.Start and remote.OrderedFunc. Being internal, they keep both inside this module.
type (
	// A Sender is the goroutine that has calls in flight. Work, unless it is nil, is notified when one of them ends.
	Sender struct{ Work wake.Signal }
	// Next lets the following call of an ordered method start.
	Next func()
)
