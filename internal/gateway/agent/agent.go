// Package agent lends a node to one program in another language. The two speak
// JSON-RPC 2.0, a message to a line, as docs/reference/agent.md describes.
package agent

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/gateway/shape"
)

const (
	// maxLine leaves room for the largest call to grow as JSON.
	maxLine = 16 << 20
	// maxRequests bounds the requests in progress each way, those that hold something included.
	maxRequests = 16384
	// window is how many events a stream may send before it is given credit.
	window = 32
	// maxUnsent bounds the messages that wait for the program to read.
	maxUnsent = 64
	// lastWords is how long the answers to the last requests wait to be read.
	lastWords = 250 * time.Millisecond
)

type agent struct {
	ctx      context.Context // ends with the session
	end      context.CancelCauseFunc
	backend  *api.Backend
	unsent   chan []byte
	finished chan struct{} // closed when nothing more will be written
	running  sync.WaitGroup

	mu       sync.Mutex
	requests map[id]*request // the program's
	calls    map[id]*call    // the agent's own
	lastCall uint64
}

// Serve answers the program until in ends, out fails or ctx ends. It then gives back all that the
// program held. A read or a write may still be blocked when it returns, until the caller closes its file.
func Serve(ctx context.Context, node *djinn.Node, in io.Reader, out io.Writer) error {
	a := &agent{
		unsent: make(chan []byte, maxUnsent), finished: make(chan struct{}),
		requests: map[id]*request{}, calls: map[id]*call{},
	}
	a.ctx, a.end = context.WithCancelCause(ctx)
	a.backend = api.NewSession(a.ctx, node, a)
	written := make(chan struct{})
	go func() {
		defer close(written)
		a.write(out)
	}()
	go func() { a.end(a.read(in)) }()

	<-a.ctx.Done()
	a.mu.Lock() // No request starts after this.
	a.requests = nil
	a.mu.Unlock()
	a.running.Wait()
	close(a.finished)
	wake.Within(context.WithoutCancel(ctx), lastWords, written)
	if err := context.Cause(a.ctx); !errors.Is(err, api.ErrGone) {
		return err
	}
	return nil
}

func (a *agent) read(in io.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	for lines.Scan() && a.ctx.Err() == nil {
		if line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))); len(line) > 0 {
			a.receive(line)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fault.Errorf(fault.ErrLimit, "message size limit exceeded: at most %d bytes", maxLine)
	case err != nil:
		return err
	}
	return api.ErrGone
}

// receive never waits for an operation, so that a cancellation always gets through.
func (a *agent) receive(line []byte) {
	var m incoming
	err := json.Unmarshal(line, &m)
	_, unparsed := errors.AsType[*json.SyntaxError](err)
	switch {
	case unparsed:
		a.refuse(nullID, parseError, fault.Invalidf("the line is not JSON: %w", err))
	case !utf8.Valid(line):
		a.refuse(m.ID, parseError, fault.Invalidf("the line is not UTF-8, as JSON must be"))
	case m.Method == "" && m.ID != "" && (m.Result != nil || m.Error != nil):
		a.answered(m)
	case err != nil || m.Version != "2.0" || m.Method == "":
		a.refuse(m.ID, invalidRequest, fault.Invalidf(`a message is one object such as {"jsonrpc":"2.0","id":1,"method":"listSpaces","params":{}}`))
	case m.Method == "cancel", m.Method == "credit":
		a.steer(m)
	case m.Method == "event":
		a.streamed(m)
	default:
		a.start(m)
	}
}

// refuse answers a message that could not be run, even one with no ID: nothing else would show the mistake.
func (a *agent) refuse(to id, number int, err error) {
	if to == "" {
		to = nullID
	}
	_ = a.send(a.ctx, outgoing{ID: to, Error: errorOf(number, err)}) // It fails only if the program has gone.
}

// send waits for room, if there is none, until ctx ends.
func (a *agent) send(ctx context.Context, m outgoing) error {
	m.Version = "2.0"
	line, err := shape.Line(m)
	if err != nil {
		return err
	}
	select {
	case a.unsent <- line:
		return nil
	default:
		return wake.SendWhile(ctx, a.ctx, a.unsent, line)
	}
}

// write flushes only if it must wait, so a burst shares one write.
func (a *agent) write(out io.Writer) {
	buffer := bufio.NewWriterSize(out, 64<<10)
	for len(a.unsent) > 0 || !wake.IsClosed(a.finished) {
		select {
		case line := <-a.unsent:
			_, err := buffer.Write(line)
			if err != nil || len(a.unsent) == 0 && buffer.Flush() != nil {
				a.end(api.ErrGone)
				return
			}
		case <-a.finished:
		}
	}
}
