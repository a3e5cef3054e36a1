package httpapi

import (
	"context"
	"crypto/rand"
	"iter"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/remote"
)

const (
	// linger is how long a stream outlives its reader, who may come back for it.
	linger = time.Minute
	// These bound the events that a stream can send a second time.
	maxReplayEvents, maxReplayBytes = 4096, 1 << 20
)

// A stream is a source that outlives one connection. It draws events only as fast as
// its reader takes them, and encodes none ahead, so what an absent reader has yet to
// read stays in the history that the source shares among its readers.
type stream struct {
	id, request string
	unsent      chan api.Event // Closed when the source ends.
	sent        *sequence.Log[[]byte]
	stop        context.CancelFunc
	reading     sync.Mutex // Held by the reader.

	// The table's mutex guards these.
	readers   int
	dismiss   context.CancelFunc // Ends the newest reader.
	idleSince time.Time
	expiry    *time.Timer
}

// streamTable holds the streams, read or lingering.
type streamTable struct {
	ctx    context.Context
	limits Limits
	pumps  sync.WaitGroup

	mu   sync.Mutex
	byID map[string]*stream
}

// open starts a stream for a reader, whom dismiss ends. The reader must call leave.
func (t *streamTable) open(request string, open api.Source, dismiss context.CancelFunc) (*stream, error) {
	ctx, stop := context.WithCancel(t.ctx)
	replay := sequence.Limits{Count: maxReplayEvents, Bytes: min(t.limits.ReplayBytes/t.limits.Streams, maxReplayBytes)}
	s := &stream{
		id: rand.Text(), request: request, stop: stop, readers: 1, dismiss: dismiss,
		unsent: make(chan api.Event), sent: sequence.New[[]byte](replay, 0),
	}
	if err := t.add(s); err != nil {
		stop()
		return nil, err
	}
	opened, err := open(ctx)
	if err != nil {
		t.drop(s)
		t.pumps.Done()
		return nil, err
	}
	go func() {
		defer t.pumps.Done()
		s.pump(ctx, opened)
	}()
	s.reading.Lock()
	return s, nil
}

// add makes room, if it must, by ending the stream that has lingered longest.
func (t *streamTable) add(s *stream) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return remote.ErrClosed
	}
	if len(t.byID) >= t.limits.Streams {
		var oldest *stream
		for _, other := range t.byID {
			if other.readers == 0 && (oldest == nil || other.idleSince.Before(oldest.idleSince)) {
				oldest = other
			}
		}
		if oldest == nil {
			return fault.Limit("HTTP event streams", len(t.byID)+1, t.limits.Streams)
		}
		t.dropLocked(oldest)
	}
	t.byID[s.id] = s
	t.pumps.Add(1)
	return nil
}

// resume hands a stream to a new reader, or returns nil if there is none for this request.
// An earlier reader is dismissed: its connection may be dead without our knowing.
func (t *streamTable) resume(id, request string, dismiss context.CancelFunc) *stream {
	t.mu.Lock()
	s := t.byID[id]
	if s == nil || s.request != request {
		t.mu.Unlock()
		return nil
	}
	s.dismiss()
	s.dismiss = dismiss
	s.readers++
	if s.expiry != nil {
		s.expiry.Stop()
	}
	t.mu.Unlock()
	s.reading.Lock()
	return s
}

func (t *streamTable) leave(s *stream) {
	s.reading.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.readers--; s.readers > 0 || t.byID[s.id] == nil {
		return
	}
	s.idleSince = time.Now()
	s.expiry = time.AfterFunc(linger, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if s.readers == 0 {
			t.dropLocked(s)
		}
	})
}

func (t *streamTable) drop(s *stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropLocked(s)
}

func (t *streamTable) dropLocked(s *stream) {
	delete(t.byID, s.id)
	s.stop()
	if s.expiry != nil {
		s.expiry.Stop()
	}
}

func (t *streamTable) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// close waits for the sources. The table's context must have ended.
func (t *streamTable) close() {
	t.mu.Lock()
	for _, s := range t.byID {
		t.dropLocked(s)
	}
	t.mu.Unlock()
	t.pumps.Wait()
}

func (s *stream) pump(ctx context.Context, opened iter.Seq2[api.Event, error]) {
	defer close(s.unsent)
	for ev, err := range opened {
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			ev = problemEvent(err)
		}
		if wake.Send(ctx, s.unsent, ev) != nil || err != nil {
			return
		}
	}
}
