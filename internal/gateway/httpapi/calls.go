package httpapi

import (
	"context"
	"iter"
	"net/http"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/leasing"
)

// polledCall stands for the request of a stream that is a call. Only /v1/calls resumes one, so no poll can run a method again.
const polledCall = "call"

var errCallOver = fault.Errorf(leasing.ErrUnknownLease, "the call has ended, or was stopped because nobody asked for its events for %v", linger)

// pollsCall reports whether a caller asks for a call's outcome as events that it will poll for.
func pollsCall(r *http.Request) bool {
	return isPoll(r) && strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}

// serveResults sends the elements of a streaming method. Unless the caller polls, they have no IDs and
// are not kept: the method stops when its caller goes, and only the caller may decide to run it again.
func (g *Gateway) serveResults(x *exchange, open api.Source) error {
	ctx, dismiss := context.WithCancel(x.r.Context())
	defer dismiss()
	s, err := g.streams.open(polledCall, keepingBody(x.account, open), dismiss)
	if err != nil {
		return err
	}
	defer g.streams.leave(s)
	out := startEvents(ctx, x)
	defer out.finish()
	if x.request.Polled {
		g.relay(out, s, 0, nil)
		return nil
	}
	defer g.streams.drop(s)
	out.write([]byte("\n"))
	out.follow(s.unsent, out.write)
	return nil
}

// keepingBody has a request's body count until its call ends, which for a polled call is after the request.
func keepingBody(account *bodyAccount, open api.Source) api.Source {
	return func(ctx context.Context) (iter.Seq2[api.Event, error], error) {
		events, err := open(ctx)
		if err != nil {
			return nil, err
		}
		kept := account.handOver()
		return func(yield func(api.Event, error) bool) {
			defer kept.release()
			events(yield)
		}, nil
	}
}

// followCall sends the events of a polled call that follow the one in the path.
func (g *Gateway) followCall(x *exchange) error {
	if x.r.Method == http.MethodHead {
		x.w.Header().Set("Content-Type", "text/event-stream")
		return nil
	}
	ctx, dismiss := context.WithCancel(x.r.Context())
	defer dismiss()
	s, after, replay := g.resume(x.r.PathValue("event"), polledCall, dismiss)
	if s == nil {
		return errCallOver
	}
	defer g.streams.leave(s)
	out := startEvents(ctx, x)
	defer out.finish()
	g.relay(out, s, after, replay)
	return nil
}

// stopCall does to a polled call what hanging up does to any other.
func (g *Gateway) stopCall(x *exchange) error {
	id, _, _ := strings.Cut(x.r.PathValue("event"), "-")
	if s := g.streams.resume(id, polledCall, func() {}); s != nil {
		g.streams.drop(s)
		g.streams.leave(s)
	}
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}
