package remote

import (
	"sync"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
)

// An inbox holds the answers to one call until the caller takes them. The
// credit that it gave the sender bounds it, so filling it never blocks.
type inbox struct {
	ready wake.Signal

	mu       sync.Mutex
	credit   int
	elements []element
	finished bool
	result   reply
	err      error
}

type element struct {
	reply
	size int
}

func newInbox(credit int) *inbox {
	return &inbox{ready: wake.NewSignal(), credit: credit}
}

func (in *inbox) push(value reply, size int) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.credit <= 0 {
		return fault.Invalidf("the peer sent stream data that it had no credit for")
	}
	in.credit -= size
	in.elements = append(in.elements, element{value, size})
	in.ready.Notify()
	return nil
}

func (in *inbox) finish(result reply, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.finished, in.result, in.err = true, result, err
	in.ready.Notify()
}

// drain swaps the waiting elements for spare. Once finished is true, in.err is final.
func (in *inbox) drain(spare []element) (elements []element, finished bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	elements, in.elements = in.elements, spare[:0]
	return elements, in.finished
}

func (in *inbox) addCredit(bytes int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.credit += bytes
}
