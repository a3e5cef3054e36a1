package raftlog

import (
	"net"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// flowChunk is how much must be written within a connection's patience.
	flowChunk = 16 << 10
	// sendBuffer bounds what a connection has in flight. More would only queue in
	// front of a slow link, where heartbeats would wait behind it.
	sendBuffer = 64 << 10
	// slowestDisk is the rate, in bytes a second, at which a member must store what it was sent.
	slowestDisk = 256 << 10
	// maxPause bounds the patience in the middle of a request.
	maxPause = 15 * time.Second
)

// A flowConn carries requests and their answers in turn. It waits for as long as
// data flows, where a deadline for the whole would fail a large request on a slow link.
type flowConn struct {
	net.Conn
	asks bool // this end sends the requests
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

// limitSendBuffer does nothing to a connection that is not a socket.
func limitSendBuffer(conn net.Conn) {
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	if socket, ok := conn.(interface{ SetWriteBuffer(int) error }); ok {
		_ = socket.SetWriteBuffer(sendBuffer) // The default size works too.
	}
}
