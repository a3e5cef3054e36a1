package channel

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

const (
	// What a sender keeps until the receiver takes it.
	maxUntaken      = 4096
	maxUntakenBytes = 4 << 20
	// What one Put carries.
	maxBatch      = 256
	maxBatchBytes = MaxMessageSize
	// confirmAfter is how long a sender waits for a next message to carry its
	// confirmation, before it sends that alone.
	confirmAfter = 20 * time.Millisecond
)

// An outbox holds a reliable sender's messages until a receiver has taken them.
type outbox struct {
	sender string
	filled wake.Signal // By each add.

	mu       sync.Mutex
	first    int64 // The number of messages[0].
	messages [][]byte
	size     int
	drained  wake.Broadcast // Whenever first moves.
}

func newOutbox() *outbox { return &outbox{sender: rand.Text(), filled: wake.NewSignal()} }

// add queues a copy of message, or else returns a channel that closes when there may be room.
func (o *outbox) add(message []byte) (full <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.messages) == maxUntaken || o.size+len(message) > maxUntakenBytes {
		return o.drained.Next()
	}
	o.messages = append(o.messages, bytes.Clone(message))
	o.size += len(message)
	o.filled.Notify()
	return nil
}

// progress returns how many messages have been taken and added.
func (o *outbox) progress() (taken, added int64, drained <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.first, o.first + int64(len(o.messages)), o.drained.Next()
}

func (o *outbox) batch() putRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := 0
	for size := 0; n < min(len(o.messages), maxBatch) && size+len(o.messages[n]) <= maxBatchBytes; n++ {
		size += len(o.messages[n])
	}
	return putRequest{Sender: o.sender, First: o.first, Messages: slices.Clone(o.messages[:n])}
}

// dropBefore forgets the messages whose numbers are below next.
func (o *outbox) dropBefore(next int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; o.first < next && len(o.messages) > 0; o.first++ {
		o.size -= len(o.messages[0])
		o.messages[0] = nil
		o.messages = o.messages[1:]
	}
	o.drained.Notify()
}

// pump sends by route until that fails, the receiver leaves, or leave is closed.
func (o *outbox) pump(ctx context.Context, route remote.Route, leave <-chan struct{}) error {
	for unconfirmed := false; ; {
		request := o.batch()
		if wake.IsClosed(leave) {
			if request.Messages = nil; !unconfirmed {
				return nil
			}
		} else if len(request.Messages) == 0 {
			var confirm <-chan time.Time
			if unconfirmed {
				confirm = time.After(confirmAfter)
			}
			select {
			case <-confirm:
			case <-o.filled:
				continue
			case <-leave:
				continue
			case <-route.Conn.Done():
				return route.Conn.Err()
			}
		}
		reply, err := remote.Call[putReply](ctx, route, "Put", request)
		if err != nil {
			return err
		}
		o.dropBefore(reply.Next)
		unconfirmed = reply.Next > request.First
		if reply.Closing && !unconfirmed {
			return nil
		}
	}
}
