package remote

import (
	"sync"
	"sync/atomic"
)

// maxQueued is how many of a connection's calls may wait to start before its reader waits too.
const maxQueued = 64

// A runner runs one connection's calls concurrently, on as few goroutines as it can.
// A goroutine goes from call to call, and ends when none is queued. While one is, a spare
// goroutine is about to start, so a method that blocks holds up no other. A burst thus never
// fills the scheduler's queue, behind which other connections' renewals would wait.
type runner struct {
	queued  chan *serverCall
	spare   atomic.Bool
	running sync.WaitGroup
}

func (r *runner) start(call *serverCall) {
	r.queued <- call
	r.ensureSpare()
}

func (r *runner) ensureSpare() {
	if !r.spare.Load() && r.spare.CompareAndSwap(false, true) {
		r.running.Go(r.work)
	}
}

func (r *runner) work() {
	r.spare.Store(false)
	for {
		select {
		case call := <-r.queued:
			if len(r.queued) > 0 {
				r.ensureSpare()
			}
			call.runToEnd()
		default:
			return
		}
	}
}
