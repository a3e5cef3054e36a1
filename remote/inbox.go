package remote

import (
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// A stream may run streamWindow bytes ahead of its reader, and up to
	// maxStreamWindow ahead of one that is reading fast.
	streamWindow    = 512 << 10
	maxStreamWindow = 4 << 20
	maxCredit       = 1 << 28
)

// A creditMeter decides when a stream's reader gives credit, and how much.
type creditMeter struct {
	window   flow.Window
	granted  int // credit given, less what had been consumed at the last review
	consumed int // since then
}

// consume counts an element as read, and returns the credit to give now.
func (m *creditMeter) consume(size int) int {
	if m.consumed += size; m.consumed < streamWindow/4 {
		return 0
	}
	now := time.Now()
	left := m.granted - m.consumed
	credit := max(m.window.Size(streamWindow, maxStreamWindow, now)-left, 0)
	m.window.Add(m.consumed, now)
	m.granted, m.consumed = left+credit, 0
	return credit
}

// An inbox holds the answers to one call until the caller takes them. The
// credit that it gave the sender bounds it, so filling it never blocks.
type inbox struct {
	ready wake.Signal

	mu       sync.Mutex
	credit   int
	elements []element
	finished bool
	result   codec.Raw
	err      error
}

type element struct {
	value codec.Raw
	size  int
}

func newInbox(credit int) *inbox {
	return &inbox{ready: wake.NewSignal(), credit: credit}
}

func (in *inbox) push(value codec.Raw, size int) error {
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

func (in *inbox) finish(result codec.Raw, err error) {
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
