package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/gateway/shape"
)

const (
	// heartbeat is how often a quiet stream shows that it is alive.
	heartbeat = 15 * time.Second
	// The answer to a poll ends once no event has come for pollQuiet, or after pollTime.
	pollQuiet, pollTime = 20 * time.Millisecond, 250 * time.Millisecond
)

var errPollOver = errors.New("the poll is over")

// isPoll reports whether the reader wants only the events that are ready, and will come back for more.
// A browser has six connections to a server for all its tabs, so a page cannot afford to hold one.
func isPoll(r *http.Request) bool {
	for preference := range strings.SplitSeq(strings.Join(r.Header.Values("Prefer"), ","), ",") {
		if strings.EqualFold(strings.ReplaceAll(preference, " ", ""), "wait=0") {
			return true
		}
	}
	return false
}

// frameOf returns the event as it is sent, less its ID.
func frameOf(e api.Event) ([]byte, error) {
	data, err := shape.Line(e.Data)
	return fmt.Appendf(nil, "event: %s\ndata: %s\n", e.Name, data), err
}

// problemEvent is the last of a stream that has failed.
func problemEvent(err error) api.Event { return api.Event{Name: "problem", Data: shape.ProblemOf(err)} }

// serveEvents answers with server-sent events. It carries on after Last-Event-ID if it
// can. Otherwise it opens the source anew, and tells a returning reader so with "reset".
func (g *Gateway) serveEvents(x *exchange, open api.Source) error {
	if x.r.Method == http.MethodHead {
		x.w.Header().Set("Content-Type", "text/event-stream")
		return nil
	}
	ctx, dismiss := context.WithCancel(x.r.Context())
	defer dismiss()
	request := x.r.URL.Path + "?" + x.request.Params.Encode()
	cursor := x.r.Header.Get("Last-Event-ID")

	s, after, replay := g.resume(cursor, request, dismiss)
	reset := s == nil && cursor != ""
	if s == nil {
		var err error
		if s, err = g.streams.open(request, open, dismiss); err != nil {
			return err
		}
	}
	defer g.streams.leave(s)

	out := startEvents(ctx, x)
	defer out.finish()
	if reset {
		// It has no ID, so a reader that misses it is sent another.
		frame, _ := frameOf(api.Bare("reset"))
		out.write(frame)
	}
	g.relay(out, s, after, replay)
	return nil
}

// relay sends the events of s that follow the number after, each with its ID: first those to be replayed, and then new ones.
func (g *Gateway) relay(out *eventWriter, s *stream, after uint64, replay [][]byte) {
	if isPoll(out.x.r) {
		out.pollEnd = time.Now().Add(pollTime)
	}
	send := func(number uint64, frame []byte) {
		out.write(fmt.Appendf(nil, "id: %s-%d\n%s", s.id, number, frame))
	}
	send(after, []byte("\n"))
	for i, frame := range replay {
		send(after+uint64(i)+1, frame)
	}
	if out.follow(s.unsent, func(frame []byte) { send(s.sent.Append(frame, len(frame)), frame) }) {
		g.streams.drop(s)
	}
}

// resume returns the stream that a cursor points into, and the events sent since. The stream is nil if either is gone.
func (g *Gateway) resume(cursor, request string, dismiss context.CancelFunc) (s *stream, after uint64, replay [][]byte) {
	id, number, _ := strings.Cut(cursor, "-")
	after, err := strconv.ParseUint(number, 10, 64)
	if err != nil {
		return nil, 0, nil
	}
	if s = g.streams.resume(id, request, dismiss); s == nil {
		return nil, 0, nil
	}
	if after <= s.sent.Last() {
		if batch := s.sent.Read(after, make([][]byte, min(s.sent.Last()-after, maxReplayEvents))); batch.Missed == 0 {
			return s, after, batch.Values
		}
	}
	g.streams.drop(s)
	g.streams.leave(s)
	return nil, 0, nil
}

// An eventWriter writes events to one connection. After an error it writes nothing.
type eventWriter struct {
	ctx    context.Context
	x      *exchange
	err    error
	finish func()
	// pollEnd is zero unless the reader polls.
	pollEnd time.Time
}

// startEvents begins the answer. When ctx ends, so does a write that is stuck.
func startEvents(ctx context.Context, x *exchange) *eventWriter {
	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold events back.
	deadlineSet := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(deadlineSet)
		x.allow(closeGrace - ioTimeout)
	})
	out := &eventWriter{ctx: ctx, x: x, finish: func() {
		if !stop() {
			<-deadlineSet
		}
	}}
	out.write([]byte("retry: 1000\n"))
	return out
}

func (out *eventWriter) write(text []byte) {
	if out.err = cmp.Or(out.err, out.ctx.Err()); out.err == nil {
		out.x.allow(heartbeat)
		_, out.err = out.x.w.Write(text)
	}
}

// follow sends events until the reader is gone, or until they end, which it reports.
func (out *eventWriter) follow(events <-chan api.Event, send func(frame []byte)) (ended bool) {
	for out.err == nil {
		next, more := out.await(events)
		if out.err != nil || !more {
			break
		}
		frame, err := frameOf(next)
		if err != nil {
			frame, _ = frameOf(problemEvent(err)) // A problem is plain JSON.
			send(frame)
			return true
		}
		send(frame)
	}
	return out.err == nil
}

// await receives the next api.Event, or sets out.err. It flushes only if it must wait, so a burst shares one write.
func (out *eventWriter) await(events <-chan api.Event) (next api.Event, more bool) {
	if !out.pollEnd.IsZero() {
		return out.poll(events)
	}
	runtime.Gosched() // The source may have one ready.
	select {
	case next, more = <-events:
		return next, more
	default:
	}
	for out.err == nil {
		if out.err = http.NewResponseController(out.x.w).Flush(); out.err != nil {
			break
		}
		select {
		case next, more = <-events:
			return next, more
		case <-time.After(heartbeat):
			out.write([]byte(":\n\n"))
		case <-out.ctx.Done():
			out.err = out.ctx.Err()
		}
	}
	return api.Event{}, false
}

// poll is await for a reader who will not wait.
func (out *eventWriter) poll(events <-chan api.Event) (next api.Event, more bool) {
	if time.Now().Before(out.pollEnd) {
		select {
		case next, more = <-events:
			return next, more
		case <-time.After(pollQuiet):
		}
	}
	out.err = errPollOver
	return api.Event{}, false
}
