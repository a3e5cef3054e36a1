package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/codec"
	"github.com/djinn/djinn/internal/fault"
	"github.com/djinn/djinn/internal/secure"
)

const (
	// Each side sends something at least every heartbeat, and gives up after
	// silentBeats without a byte. Counting beats rather than time means that a
	// process which was itself paused does not blame its peer.
	heartbeat   = time.Second
	silentBeats = 5

	writeTimeout = 30 * time.Second
	flushTimeout = time.Second

	readBufferSize = 16 << 10
	// maxUnsent is how much may wait for the socket before senders wait too.
	maxUnsent = 1 << 20
	// keptBufferSize is the largest buffer worth holding on to between uses.
	keptBufferSize = 256 << 10
)

var errSilent = fmt.Errorf("nothing heard for %v", silentBeats*heartbeat)

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// A link carries frames in both directions. Its owner reads them; its own
// goroutine writes, joining whatever has queued up into one write.
type link struct {
	conn    net.Conn
	secured *secure.Conn // conn, unless the group is open
	reader  *bufio.Reader
	heard   atomic.Bool
	wake    chan struct{}
	done    chan struct{} // closed once err is set
	writer  sync.WaitGroup

	mu     sync.Mutex
	unsent []byte
	room   chan struct{} // closed when the writer takes unsent; nil if nobody waits
	sent   bool          // since the last beat
	silent int
	beats  *time.Timer
	err    error
}

func newLink(conn net.Conn) *link {
	l := &link{conn: conn, wake: make(chan struct{}, 1), done: make(chan struct{})}
	l.secured, _ = conn.(*secure.Conn)
	l.reader = bufio.NewReaderSize(l, readBufferSize)
	l.mu.Lock()
	l.beats = time.AfterFunc(heartbeat, l.beat)
	l.mu.Unlock()
	l.writer.Go(l.writeLoop)
	return l
}

// Read counts any bytes as a sign of life, so a large frame may cross a slow link.
func (l *link) Read(p []byte) (int, error) {
	n, err := l.conn.Read(p)
	l.heard.Store(true)
	return n, err
}

// next reads the next frame that is not the link's own business.
func (l *link) next(f *frame) error {
	for {
		if err := readFrame(l.reader, f); err != nil || f.kind != kindProof {
			return err
		}
		proof, err := codec.Decode[[]byte](f.body)
		if err != nil {
			return fault.Invalidf("bad frame: %w", err)
		}
		if l.secured != nil {
			l.secured.AcceptProof(proof)
		}
	}
}

// errLinkDown is send's report that the frame was not queued because the link has ended.
var errLinkDown = errors.New("connection ended")

// send queues a frame, waiting while too much is unsent.
func (l *link) send(ctx context.Context, f *frame, appendBody func([]byte) ([]byte, error)) error {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	encoded, err := appendFrame((*buffer)[:0], f, appendBody)
	if err != nil {
		return err
	}
	if cap(encoded) <= keptBufferSize {
		*buffer = encoded
	}

	l.mu.Lock()
	for l.err == nil && len(l.unsent) >= maxUnsent {
		if l.room == nil {
			l.room = make(chan struct{})
		}
		room := l.room
		l.mu.Unlock()
		select {
		case <-room:
		case <-l.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	if l.err != nil {
		return errLinkDown
	}
	l.unsent = append(l.unsent, encoded...)
	l.wakeWriter()
	return nil
}

// sendControl queues a small frame without waiting. Each answers for a call or
// an element that passed the bounds, so these cannot pile up either.
func (l *link) sendControl(f *frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queueControl(f, nil)
}

func (l *link) queueControl(f *frame, appendBody func([]byte) ([]byte, error)) {
	if l.err != nil {
		return
	}
	if unsent, err := appendFrame(l.unsent, f, appendBody); err == nil {
		l.unsent = unsent
		l.wakeWriter()
	}
}

func (l *link) wakeWriter() {
	l.sent = true
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) writeLoop() {
	defer l.conn.Close()
	var batch []byte
	var renewDeadline time.Time
	for {
		<-l.wake
		l.mu.Lock()
		batch, l.unsent = l.unsent, batch[:0]
		if l.room != nil {
			close(l.room)
			l.room = nil
		}
		ended := l.err != nil
		if now := time.Now(); !ended && now.After(renewDeadline) {
			renewDeadline = now.Add(writeTimeout / 2)
			_ = l.conn.SetWriteDeadline(now.Add(writeTimeout)) // a dead socket fails the write too
		}
		l.mu.Unlock()

		if len(batch) > 0 {
			if _, err := l.conn.Write(batch); err != nil {
				l.end(err)
				return
			}
		}
		if ended {
			return
		}
		if cap(batch) > keptBufferSize {
			batch = nil
		}
	}
}

func (l *link) beat() {
	var proof []byte
	if l.secured != nil {
		proof = l.secured.NewProof()
	}
	l.mu.Lock()
	if proof != nil {
		l.queueControl(&frame{kind: kindProof}, appendValue(proof))
	}
	l.silent++
	if l.heard.Swap(false) {
		l.silent = 0
	}
	if !l.sent && len(l.unsent) == 0 {
		l.queueControl(&frame{kind: kindPing}, nil)
	}
	l.sent = false
	dead := l.silent >= silentBeats
	if l.err == nil {
		l.beats.Reset(heartbeat)
	}
	l.mu.Unlock()
	if dead {
		l.abort(errSilent)
	}
}

// end stops the link. What is queued is still written, for a short while.
func (l *link) end(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return
	}
	l.err = cause
	close(l.done)
	l.beats.Stop()
	_ = l.conn.SetWriteDeadline(time.Now().Add(flushTimeout)) // a dead socket fails the write too
	l.wakeWriter()
}

// refuse tells the peer why the link ends.
func (l *link) refuse(cause error) {
	l.sendControl(&frame{kind: kindError, err: cause})
	l.end(cause)
}

// abort stops the link without writing what is queued.
func (l *link) abort(cause error) {
	l.end(cause)
	l.conn.Close()
}

// causeOr prefers the reason that the link ended to an error that followed from it.
func (l *link) causeOr(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	return err
}
