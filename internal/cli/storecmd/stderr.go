package storecmd

import (
	"bytes"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// tailSize is how much of the end of a command's stderr is kept.
	tailSize = 1536
	// lingerTime is how long the end of that stderr is waited for. Something that the command left running may keep it open.
	lingerTime = 100 * time.Millisecond
)

// A stderrTail passes a command's stderr on to ours, and keeps its end.
type stderrTail struct {
	ended chan struct{}

	mu   sync.Mutex
	tail []byte
	cut  bool // the start is missing
}

// newStderrTail returns the file to give to the command, which the caller closes.
func newStderrTail() (*stderrTail, *os.File, error) {
	printed, stderr, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	t := &stderrTail{ended: make(chan struct{})}
	go func() { // It lasts as long as any process that has the pipe, so that none of them is cut off.
		defer close(t.ended)
		defer printed.Close()
		_, _ = io.Copy(t, printed) // The command's status is what counts.
	}()
	return t, stderr, nil
}

func (t *stderrTail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tail = append(t.tail, b...); len(t.tail) > tailSize {
		t.tail, t.cut = t.tail[:copy(t.tail, t.tail[len(t.tail)-tailSize:])], true
	}
	_, _ = os.Stderr.Write(b) // A job does not fail because nobody reads its log.
	return len(b), nil
}

// text returns the last lines, once the command has exited.
func (t *stderrTail) text() string {
	select {
	case <-t.ended:
	case <-time.After(lingerTime):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	tail := bytes.TrimSpace(t.tail)
	if _, whole, found := bytes.Cut(tail, []byte("\n")); t.cut && found {
		tail = whole
	}
	return strings.ToValidUTF8(string(tail), "?")
}
