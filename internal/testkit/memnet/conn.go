package memnet

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// Window is how many bytes a connection takes, in each direction, before its
// writer has to wait for the reader.
const Window = 256 << 10

// transitWindow is how many more it takes on a network with latency.
const transitWindow = 8 << 20

// SetLatency makes what is written to a connection between two hosts take this long to arrive.
func (n *Network) SetLatency(oneWay time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.latency = oneWay
}

type ending int

const (
	notEnding ending = iota
	endByFinish
	endByReset
)

// A conn is one end of a connection.
type conn struct {
	boot          *boot
	peer          *conn
	local, remote netip.AddrPort
	writing       chan struct{} // held for a whole Write, so that writes do not interleave
	wake          sync.Cond

	pathOpen bool   // whether bytes now get to the peer
	unsent   []byte // written, and held back
	transit  int    // how much of the end of unsent has yet to wait out the latency
	ending   ending // follows unsent
	received []byte
	finished bool // the peer has sent its last byte
	broken   bool // a reset has arrived
	closed   bool

	readDeadline, writeDeadline time.Time
}

func (b *boot) newConn(local, remote netip.AddrPort) *conn {
	c := &conn{boot: b, local: local, remote: remote, pathOpen: true,
		writing: make(chan struct{}, 1), wake: sync.Cond{L: &b.net.mu}}
	b.net.conns[c] = true
	return c
}

func (c *conn) Read(buf []byte) (int, error) {
	c.wake.L.Lock()
	defer c.wake.L.Unlock()
	for {
		switch {
		case c.closed:
			return 0, c.fail("read", net.ErrClosed)
		case passed(c.readDeadline):
			return 0, c.fail("read", os.ErrDeadlineExceeded)
		case len(c.received) > 0 || len(buf) == 0:
			n := copy(buf, c.received)
			c.received = c.received[n:]
			c.peer.wake.Broadcast()
			return n, nil
		case c.finished:
			return 0, io.EOF
		case c.broken:
			return 0, c.fail("read", syscall.ECONNRESET)
		}
		c.wait(c.readDeadline)
	}
}

func (c *conn) Write(data []byte) (written int, err error) {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	c.wake.L.Lock()
	defer c.wake.L.Unlock()
	for {
		room := Window - len(c.unsent) - len(c.peer.received)
		delayed := c.boot.net.latency > 0 && c.boot.host != c.peer.boot.host
		if delayed {
			room += transitWindow
		}
		switch {
		case c.closed:
			return written, c.fail("write", net.ErrClosed)
		case passed(c.writeDeadline):
			return written, c.fail("write", os.ErrDeadlineExceeded)
		case c.broken || c.ending != notEnding:
			return written, c.fail("write", syscall.EPIPE)
		case room <= 0:
			c.wait(c.writeDeadline)
			continue
		}
		chunk := data[written:min(len(data), written+room)]
		c.boot.net.observe(Packet{From: c.boot.host, Source: c.local, Target: c.remote, Stream: true, Data: chunk})
		c.unsent = append(c.unsent, chunk...)
		if delayed {
			c.delay(len(chunk))
		}
		c.deliver()
		if written += len(chunk); written == len(data) {
			return written, nil
		}
	}
}

// delay holds back the bytes that were just written.
func (c *conn) delay(bytes int) {
	c.transit += bytes
	time.AfterFunc(c.boot.net.latency, func() {
		c.update(func() {
			c.transit -= bytes
			c.deliver()
		})
	})
}

// deliver hands the peer whatever the path allows.
func (c *conn) deliver() {
	peer := c.peer
	if c.closed && peer.closed {
		delete(c.boot.net.conns, c)
		delete(c.boot.net.conns, peer)
		return
	}
	switch {
	case !c.pathOpen || c.broken:
		return
	case peer.closed:
		if len(c.unsent) > 0 && peer.pathOpen {
			peer.deliver() // What it sent before closing arrives before the reset.
			c.reset()
		}
		return
	case peer.broken:
		return
	}
	arrived := max(len(c.unsent)-c.transit, 0) // A crash drops what is in transit.
	peer.received, c.unsent = append(peer.received, c.unsent[:arrived]...), c.unsent[arrived:]
	if c.transit > 0 {
		peer.wake.Broadcast()
		return
	}
	c.unsent = nil
	peer.finished = peer.finished || c.ending == endByFinish
	if c.ending == endByReset {
		peer.reset()
	}
	peer.wake.Broadcast()
}

func (c *conn) reset() {
	c.broken, c.unsent = true, nil
	c.wake.Broadcast()
}

// wait sleeps until something changes, or until the deadline if there is one.
func (c *conn) wait(deadline time.Time) {
	if !deadline.IsZero() {
		timer := time.AfterFunc(time.Until(deadline), func() { c.update(func() {}) })
		defer timer.Stop()
	}
	c.wake.Wait()
}

func (c *conn) update(edit func()) {
	c.wake.L.Lock()
	defer c.wake.L.Unlock()
	edit()
	c.wake.Broadcast()
}

func (c *conn) Close() error {
	c.update(func() { c.close(endByFinish) })
	return nil
}

func (c *conn) close(how ending) {
	if !c.closed {
		c.closed, c.received, c.ending = true, nil, how
		c.peer.wake.Broadcast() // Its window has opened.
		c.deliver()
	}
}

// CloseWrite is as on a *net.TCPConn.
func (c *conn) CloseWrite() error {
	c.update(func() {
		if !c.closed {
			c.ending = endByFinish
			c.deliver()
		}
	})
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	c.update(func() { c.readDeadline, c.writeDeadline = t, t })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.update(func() { c.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.update(func() { c.writeDeadline = t })
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

func (c *conn) fail(op string, cause error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: cause}
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }
