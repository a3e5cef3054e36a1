package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// Each side sends something at least every heartbeat, and gives up after
	// silentBeats without a byte. Counting beats rather than time means that a
	// process which was itself paused does not blame its peer.
	heartbeat   = time.Second
	silentBeats = 5
	// stuckBeats is how long a peer may go without reading.
	stuckBeats = 30

	flushTimeout = time.Second

	readBufferSize = 16 << 10
	// maxUnsent is how much may wait for the socket before senders wait too.
	maxUnsent = 256 << 10
	// maxWaiting is how many senders may wait before new calls do too.
	maxWaiting = 32
	// writeChunk is how much must cross within stuckBeats.
	writeChunk = 128 << 10
	// maxDirect is the largest frame that its sender writes, sparing a goroutine switch.
	maxDirect = 16 << 10
	// maxWithheld is the most answers, in bytes, that the reader gathers and writes itself.
	maxWithheld = 64 << 10
	// keptBufferSize is the largest buffer worth holding on to between uses.
	keptBufferSize = 512 << 10
)

var (
	errSilent = fmt.Errorf("nothing heard for %v", silentBeats*heartbeat)
	errStuck  = fmt.Errorf("the peer read nothing for %v", stuckBeats*heartbeat)
)

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// A link carries frames in both directions. Its owner reads them; its own
// goroutine writes, joining whatever has queued up into one write.
type link struct {
	conn    net.Conn
	secured *secure.Conn // conn, unless the group is open
	reader  *bufio.Reader
	account *account
	heard   atomic.Bool
	chunks  atomic.Uint64 // writes begun
	waiting atomic.Int64  // senders in awaitRoom
	batched atomic.Int64  // the size of the batch being written
	deaf    atomic.Bool   // the reader is writing, so silence means nothing
	wake    wake.Signal
	done    chan struct{} // closed once err is set
	writer  sync.WaitGroup
	// withheld says that the reader, which alone uses it, has queued frames without waking the writer.
	withheld bool
	// These are the reader's too. fullReads counts the latest reads that filled their buffers.
	midFrame  bool
	fullReads uint
	// loan is the last time that the reader was lent to a call. Each beat ends it, or the link could fall silent.
	loan atomic.Pointer[readerLoan]

	mu         sync.Mutex
	unsent     []byte
	room       wake.Broadcast // when the writer takes unsent
	sent       bool           // since the last beat
	silent     int            // beats in a row with nothing heard
	stuck      int            // beats in a row during one write
	lastChunks uint64
	writing    bool
	backlog    int // bytes that the account holds for a peer that is not reading
	beats      *time.Timer
	err        error
}

func newLink(conn net.Conn, account *account) *link {
	l := &link{conn: conn, account: account, wake: wake.NewSignal(), done: make(chan struct{})}
	l.secured, _ = conn.(*secure.Conn)
	l.reader = bufio.NewReaderSize(l, readBufferSize)
	l.mu.Lock()
	l.beats = time.AfterFunc(heartbeat, l.beat)
	l.mu.Unlock()
	l.writer.Go(l.writeLoop)
	return l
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
	if f.byReader && l.withheld && len(l.unsent)+len(encoded) > maxWithheld {
		l.mu.Unlock()
		l.writeWithheld()
		l.mu.Lock()
	}
	if f.byReader && l.err == nil && len(l.unsent)+len(encoded) <= maxWithheld {
		l.unsent, l.withheld = append(l.unsent, encoded...), true
		l.mu.Unlock()
		return nil
	}
	if f.alone && f.size <= maxDirect && l.err == nil && !l.writing && len(l.unsent) == 0 {
		l.writing, l.sent = true, true
		l.mu.Unlock()
		l.write(encoded)
		return nil
	}
	defer l.mu.Unlock()
	if len(l.unsent) >= maxUnsent && f.kind != kindError {
		if err := l.account.reserve(f.size); err != nil {
			return fault.Errorf(ErrOutcomeUnknown, "the answer was dropped: %w", err)
		}
		defer l.account.release(f.size)
	}
	for l.err == nil && len(l.unsent) >= maxUnsent {
		if err := l.awaitRoom(ctx); err != nil {
			return err
		}
	}
	if l.err != nil {
		return errLinkDown
	}
	l.unsent = append(l.unsent, encoded...)
	l.wakeWriter()
	return nil
}

// awaitRoom lets go of the mutex until the writer has taken what is unsent.
func (l *link) awaitRoom(ctx context.Context) error {
	room := l.room.Next()
	l.waiting.Add(1)
	l.mu.Unlock()
	defer l.mu.Lock()
	defer l.waiting.Add(-1)
	select {
	case <-room:
	case <-l.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// yieldToBacklog keeps a peer that does not read its answers from starting more work.
func (l *link) yieldToBacklog() {
	if l.waiting.Load() < maxWaiting {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unsent) >= maxUnsent {
		_ = l.awaitRoom(context.Background()) // which never ends
	}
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
	l.wake.Notify()
}

func (l *link) writeLoop() {
	defer l.conn.Close()
	var batch []byte
	for {
		<-l.wake
		// The sender that woke this loop is seldom the only one about to run.
		runtime.Gosched()
		l.mu.Lock()
		if l.writing { // a sender is, and will wake this loop again
			l.mu.Unlock()
			continue
		}
		l.writing = true
		batch, l.unsent = l.unsent, batch[:0]
		l.room.Notify()
		ended := l.err != nil
		l.mu.Unlock()

		l.write(batch)
		if ended {
			return
		}
		if cap(batch) > keptBufferSize {
			batch = nil
		}
	}
}

// writeWithheld lets the reader answer a burst of calls with one write, and no other goroutine.
func (l *link) writeWithheld() {
	l.withheld = false
	l.mu.Lock()
	if l.writing || len(l.unsent) == 0 || len(l.unsent) > maxWithheld || l.err != nil {
		l.mu.Unlock() // Whoever writes, queued more or ended the link wakes the writer.
		return
	}
	l.writing, l.sent = true, true
	batch := l.unsent
	l.unsent = nil
	l.mu.Unlock()
	l.deaf.Store(true)
	l.write(batch)
	l.deaf.Store(false)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsent == nil {
		l.unsent = batch[:0] // There it is dropped once the link is idle.
	}
}

// write is run by whoever set l.writing, and clears that.
func (l *link) write(batch []byte) {
	l.batched.Store(int64(len(batch)))
	for chunk := range slices.Chunk(batch, writeChunk) {
		l.chunks.Add(1)
		if _, err := l.conn.Write(chunk); err != nil {
			l.abort(err)
			break
		}
		if len(chunk) == writeChunk {
			// A sign of life too: the reader may be waiting for room, and so be deaf to heartbeats.
			l.heard.Store(true)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writing = false
	if len(l.unsent) > 0 || l.err != nil {
		l.wakeWriter()
	}
}

func (l *link) beat() {
	l.loan.Load().giveUp()
	var proof []byte
	if l.secured != nil {
		proof = l.secured.NewProof()
	}
	l.mu.Lock()
	if proof != nil {
		l.queueControl(&frame{kind: kindProof}, appendValue(proof))
	}
	l.silent++
	if l.heard.Swap(false) || l.deaf.Load() {
		l.silent = 0
	}
	if len(l.unsent) > 0 {
		l.wakeWriter() // The reader may be withholding it, and waiting inside a frame.
	} else if !l.sent {
		l.unsent = nil // An idle link keeps no buffers: the writer swaps its own in for the next beat.
		l.queueControl(&frame{kind: kindPing}, nil)
	}
	l.sent = false
	l.stuck++
	if chunks := l.chunks.Load(); chunks != l.lastChunks || !l.writing {
		l.stuck, l.lastChunks = 0, chunks
	}
	silent, stuck := l.silent >= silentBeats, l.stuck >= stuckBeats
	var noRoom error
	if l.err == nil {
		l.beats.Reset(heartbeat)
		noRoom = l.chargeBacklog()
	}
	l.mu.Unlock()
	if silent {
		l.abort(errSilent)
	} else if stuck {
		l.abort(errStuck)
	} else if noRoom != nil {
		l.abort(fmt.Errorf("the peer is not reading: %w", noRoom))
	}
}

// chargeBacklog counts what waits for the peer against the account, while the peer reads nothing.
func (l *link) chargeBacklog() error {
	l.account.release(l.backlog)
	if l.backlog = 0; l.stuck == 0 {
		return nil
	}
	backlog := int(l.batched.Load()) + len(l.unsent)
	err := l.account.reserve(backlog)
	if err == nil {
		l.backlog = backlog
	}
	return err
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
	l.account.release(l.backlog)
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
