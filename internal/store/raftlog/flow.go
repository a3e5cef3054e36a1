package raftlog

import (
	"math/bits"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/flow"
)

const (
	// flowChunk is how much must be written within a connection's patience.
	flowChunk = 16 << 10
	// A sendBuffer is between these sizes, and holds what its link has lately carried in sendAhead.
	minSendBuffer, maxSendBuffer = 64 << 10, 4 << 20
	sendAhead                    = 25 * time.Millisecond
	// slowestDisk is the rate, in bytes a second, at which a member must store what it was sent.
	slowestDisk = 256 << 10
	// maxPause bounds the patience in the middle of a request.
	maxPause = 15 * time.Second
)

// A flowConn carries requests and their answers in turn. It waits for as long as
// data flows, where a deadline for the whole would fail a large request on a slow link.
type flowConn struct {
	net.Conn
	asks   bool        // this end sends the requests
	buffer *sendBuffer // nil if it is left to the system
	// moved counts the bytes of the request in progress.
	moved atomic.Int64
}

// patience grows with the request, which takes longer to store, and costs more to repeat.
func (c *flowConn) patience() time.Duration {
	return rpcTimeout + time.Duration(c.moved.Load())*(time.Second/slowestDisk)
}

func (c *flowConn) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, flowChunk) {
		if err := c.SetWriteDeadline(time.Now().Add(min(c.patience(), maxPause))); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
		c.count(n, c.asks)
		if c.buffer != nil {
			c.buffer.fit(n, time.Now())
		}
	}
	return written, nil
}

func (c *flowConn) Read(p []byte) (int, error) {
	var deadline time.Time // none between requests
	if c.asks {
		deadline = time.Now().Add(c.patience())
	} else if c.moved.Load() > 0 {
		// Raft does nothing else while it reads a snapshot, so it must not wait for a leader that has gone.
		deadline = time.Now().Add(min(c.patience(), maxPause))
	}
	if err := c.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(p)
	if err != nil {
		c.Close() // or Raft, which drains a snapshot that failed, would wait again
	}
	c.count(n, !c.asks)
	return n, err
}

// count adds bytes of a request, or notes that it is being answered.
func (c *flowConn) count(n int, ofRequest bool) {
	if ofRequest {
		c.moved.Add(int64(n))
	} else {
		c.moved.Store(0)
	}
}

// A sendBuffer bounds what a connection has in flight. Too little would idle a long link. Too
// much would only queue in front of a slow one, where heartbeats would wait behind it.
type sendBuffer struct {
	socket interface{ SetWriteBuffer(int) error }
	sent   flow.Window
	size   int
}

// limitSendBuffer returns nil for a connection that is not a socket.
func limitSendBuffer(conn net.Conn) *sendBuffer {
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	socket, ok := conn.(interface{ SetWriteBuffer(int) error })
	if !ok {
		return nil
	}
	b := &sendBuffer{socket: socket}
	b.fit(0, time.Now())
	return b
}

// fit counts bytes that the socket took. The size is a power of two, so that it seldom changes.
func (b *sendBuffer) fit(bytes int, now time.Time) {
	const parts = int(flow.Horizon / sendAhead)
	b.sent.Add(bytes, now)
	needed := max(b.sent.Size(0, parts*maxSendBuffer, now)/parts, minSendBuffer)
	if size := 1 << (bits.Len(uint(needed)) - 1); size != b.size {
		b.size = size
		_ = b.socket.SetWriteBuffer(size) // Any size works.
	}
}
