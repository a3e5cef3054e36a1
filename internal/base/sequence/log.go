// Package sequence numbers a stream of values and keeps its recent past, so
// that each reader can go at its own pace, resume, and know what it missed.
package sequence

import (
	"context"
	"math/bits"
	"sync"

	"github.com/djinn/djinn/internal/base/wake"
)

// keptSlots is the size up to which a ring is not worth shrinking.
const keptSlots = 2048

// Limits bounds what a Log keeps. The newest value is kept whatever its size.
type Limits struct {
	Count, Bytes int
}

// A Log is the recent part of one stream. Appending never waits for readers.
// It is safe for concurrent use.
type Log[T any] struct {
	limits Limits

	mu       sync.Mutex
	ring     []slot[T] // its length is zero or a power of two
	last     uint64    // number n is at ring[n%len(ring)]
	count    int
	bytes    int
	appended wake.Broadcast
}

type slot[T any] struct {
	value T
	size  int
}

// New returns an empty log whose first value will have the number last+1.
func New[T any](limits Limits, last uint64) *Log[T] {
	return &Log[T]{limits: limits, last: last}
}

func (l *Log[T]) at(number uint64) *slot[T] { return &l.ring[number&uint64(len(l.ring)-1)] }

func (l *Log[T]) first() uint64 { return l.last - uint64(l.count) + 1 }

// Append adds a value that counts as size bytes, and returns its number.
func (l *Log[T]) Append(value T, size int) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.count > 0 && (l.count >= l.limits.Count || l.bytes+size > l.limits.Bytes) {
		l.dropFirst()
	}
	if l.count == len(l.ring) {
		l.resize(2 * l.count)
	}
	l.last++
	l.count++
	l.bytes += size
	*l.at(l.last) = slot[T]{value, size}
	l.appended.Notify()
	return l.last
}

func (l *Log[T]) dropFirst() {
	oldest := l.at(l.first())
	l.bytes -= oldest.size
	l.count--
	*oldest = slot[T]{}
}

// resize moves the values to a ring of at least that many slots.
func (l *Log[T]) resize(slots int) {
	ring := make([]slot[T], 1<<bits.Len(uint(max(slots, 8)-1)))
	for i := range uint64(l.count) {
		number := l.first() + i
		ring[number&uint64(len(ring)-1)] = *l.at(number)
	}
	l.ring = ring
}

// Last returns the number of the newest value.
func (l *Log[T]) Last() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// Trim forgets the values numbered up to through, and gives back the room that they took.
func (l *Log[T]) Trim(through uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.count > 0 && l.first() <= through {
		l.dropFirst()
	}
	if len(l.ring) > keptSlots && l.count <= len(l.ring)/4 {
		l.resize(2 * l.count)
	}
}

// A Batch is a run of consecutive values.
type Batch[T any] struct {
	Values []T
	// Missed counts the values before these that are no longer kept.
	Missed uint64
	// Last is the number to read after next time.
	Last uint64
	// More is set when there was nothing to report, and is closed when there is.
	More <-chan struct{}
}

// Read returns the values numbered above after, as many as fit in buffer.
func (l *Log[T]) Read(after uint64, buffer []T) Batch[T] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if after >= l.last {
		return Batch[T]{Last: after, More: l.appended.Next()}
	}
	start := max(after+1, l.first())
	values := buffer[:min(uint64(len(buffer)), l.last+1-start)]
	for i := range values {
		values[i] = l.at(start + uint64(i)).value
	}
	return Batch[T]{Values: values, Missed: start - after - 1, Last: start + uint64(len(values)) - 1}
}

// Await is Read, but waits until there is something to report or ctx ends.
func (l *Log[T]) Await(ctx context.Context, after uint64, buffer []T) (Batch[T], error) {
	for ctx.Err() == nil {
		batch := l.Read(after, buffer)
		if batch.More == nil {
			return batch, nil
		}
		_ = wake.On(ctx, batch.More) // the loop checks
	}
	return Batch[T]{}, context.Cause(ctx)
}
