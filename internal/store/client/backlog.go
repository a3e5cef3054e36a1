package client

import (
	"context"
	"sync"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/tuple"
)

const (
	// defaultHistoryBytes bounds the events that wait for all of a pool's readers together.
	defaultHistoryBytes = 256 << 20
	// These bound the events that wait for one reader.
	maxBacklogEvents, maxBacklogBytes = 65536, 16 << 20
	// What a history counts beyond a tuple's bytes: once, and for each backlog that it is in.
	eventOverhead, placeOverhead = 48, 16
)

type historyKey struct{}

// WithHistory gives the pools that are made with ctx a limit on the bytes of events that wait for their readers.
func WithHistory(ctx context.Context, bytes int) context.Context {
	return context.WithValue(ctx, historyKey{}, bytes)
}

// A history holds the events that a pool's readers have yet to read, each once
// however many await it. When it is full, whoever is furthest behind loses.
type history struct {
	limit int

	mu       sync.Mutex
	bytes    int
	backlogs map[*backlog]struct{}
}

func newHistory(ctx context.Context) *history {
	limit, ok := ctx.Value(historyKey{}).(int)
	if !ok {
		limit = defaultHistoryBytes
	}
	return &history{limit: limit, backlogs: map[*backlog]struct{}{}}
}

// An event is a tuple, or a gap if that is zero.
type event struct {
	tuple   tuple.Tuple
	waiting int // the backlogs that it is in
}

func (e *event) size() int { return e.tuple.Size() + eventOverhead }

// A backlog is one reader's part of a history, whose mutex guards it.
type backlog struct {
	history *history
	events  []*event
	dropped uint64 // the number of the event before events[0]
	bytes   int
	grown   wake.Broadcast
}

func (h *history) newBacklog() *backlog {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := &backlog{history: h}
	h.backlogs[b] = struct{}{}
	return b
}

// add puts a tuple, or the zero Tuple for a gap, in each of the backlogs.
func (h *history) add(t tuple.Tuple, backlogs ...*backlog) {
	e := &event{tuple: t}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, b := range backlogs {
		if _, open := h.backlogs[b]; open {
			b.push(e)
		}
	}
	for h.bytes > h.limit {
		var longest *backlog
		for b := range h.backlogs {
			if longest == nil || b.bytes > longest.bytes {
				longest = b
			}
		}
		// A good part at once, so that the search is rare.
		for keep := longest.bytes - longest.bytes/8; longest.bytes >= keep && len(longest.events) > 0; {
			longest.dropFirst()
		}
	}
}

func (b *backlog) push(e *event) {
	for len(b.events) >= maxBacklogEvents || b.bytes+e.size() > maxBacklogBytes {
		b.dropFirst()
	}
	if e.waiting++; e.waiting == 1 {
		b.history.bytes += e.size()
	}
	b.history.bytes += placeOverhead
	b.events, b.bytes = append(b.events, e), b.bytes+e.size()
	b.grown.Notify()
}

func (b *backlog) dropFirst() {
	e := b.events[0]
	if e.waiting--; e.waiting == 0 {
		b.history.bytes -= e.size()
	}
	b.history.bytes -= placeOverhead
	b.events[0], b.events = nil, b.events[1:]
	b.dropped, b.bytes = b.dropped+1, b.bytes-e.size()
	if len(b.events) == 0 {
		b.events = nil
	}
}

// next forgets the events up to after, and returns the following one with its number.
// The zero Tuple is a gap that ends at that number. With nothing to report it returns
// a channel that closes when there is.
func (b *backlog) next(after uint64) (t tuple.Tuple, number uint64, more <-chan struct{}) {
	b.history.mu.Lock()
	defer b.history.mu.Unlock()
	for b.dropped < after && len(b.events) > 0 {
		b.dropFirst()
	}
	switch {
	case b.dropped > after:
		return tuple.Tuple{}, b.dropped, nil
	case len(b.events) == 0:
		return tuple.Tuple{}, after, b.grown.Next()
	default:
		return b.events[0].tuple, after + 1, nil
	}
}

// close forgets the events that were not read, and takes no more.
func (b *backlog) close() {
	b.history.mu.Lock()
	defer b.history.mu.Unlock()
	delete(b.history.backlogs, b)
	for len(b.events) > 0 {
		b.dropFirst()
	}
}
