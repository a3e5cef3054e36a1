package remote

import (
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/flow"
)

const (
	// A stream may run streamWindow bytes ahead of its reader, and up to
	// maxStreamWindow ahead of one that is reading fast.
	streamWindow    = 512 << 10
	maxStreamWindow = 4 << 20
	// maxExtraCredit bounds what a connection's streams hold beyond streamWindow each.
	// Credit cannot be taken back, so readers that are fast and then stall keep theirs.
	maxExtraCredit = 8 << 20
	maxCredit      = 1 << 28
)

// A creditPool counts the extra credit of one connection's streams.
type creditPool struct {
	mu   sync.Mutex
	lent int
}

// exchange takes back what a stream held, and lends it as much of wanted as is left.
func (p *creditPool) exchange(held, wanted int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	got := min(wanted, maxExtraCredit-p.lent+held)
	p.lent += got - held
	return got
}

// A creditMeter decides when a stream's reader gives credit, and how much.
type creditMeter struct {
	pool     *creditPool
	window   flow.Window
	extra    int // at the last review, the stream could run streamWindow and this much ahead
	consumed int // since then
}

// consume counts an element as read, and returns the credit to give now.
func (m *creditMeter) consume(size int) int {
	if m.consumed += size; m.consumed < streamWindow/4 {
		return 0
	}
	now := time.Now()
	left := m.extra - m.consumed
	m.extra = m.pool.exchange(m.extra, max(m.window.Size(0, maxStreamWindow-streamWindow, now), left))
	m.window.Add(m.consumed, now)
	m.consumed = 0
	return m.extra - left
}

// close gives the stream's extra credit back.
func (m *creditMeter) close() { m.extra = m.pool.exchange(m.extra, 0) }
