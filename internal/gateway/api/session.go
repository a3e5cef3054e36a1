package api

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// partingTimeout is how long a session that has ended tries to give things back. Their leases do the rest.
	partingTimeout = time.Second
	// maxSticky bounds the targets that a session remembers. One that is forgotten chooses its item anew.
	maxSticky = 4096
)

// ErrGone is the cause with which a session's context ends when its program has left, and may have died.
var ErrGone = errors.New("the program has gone")

// A Callee is the program at the other end of a session, which answers calls to what it offers.
type Callee interface {
	// Call runs a method of the item that was offered by the request with the context offer.
	Call(ctx, offer context.Context, method string, arg codec.Raw) (codec.Raw, error)
	// Stream is Call for a method that gives send any number of results.
	Stream(ctx, offer context.Context, method string, arg codec.Raw, send func(codec.Raw) error) error
}

// A session is one program whose end is noticed, so the node can renew what it holds.
type session struct {
	ctx    context.Context
	callee Callee
	// storeChecked is set once a wait has looked whether there is a store.
	storeChecked atomic.Bool

	mu       sync.Mutex
	holdings map[string]*holding
	sticky   map[string]*lookup.Service
}

// NewSession returns a backend for one program, which is there until ctx ends. The node is that program's own.
func NewSession(ctx context.Context, node *djinn.Node, callee Callee) *Backend {
	b := NewBackend(node, uuid.Nil)
	b.session = &session{ctx: ctx, callee: callee, holdings: map[string]*holding{}, sticky: map[string]*lookup.Service{}}
	return b
}

// A Held is the result of an operation that has acquired something for a session.
type Held struct {
	// Shown describes it to the caller.
	Shown any
	// Keep must be called. It returns when a later request has used the thing up, or
	// with an error when it is lost. If ctx ends first, it gives the thing back.
	Keep func(ctx context.Context) error
}

// A hold is something that renews itself.
type hold struct {
	// value is what later requests work on.
	value any
	// done, if there is one, closes when the renewals stop, and err then says why.
	done <-chan struct{}
	err  func() error
	// release gives it back. After [ErrGone], abandon does so, if there is one.
	release, abandon func(context.Context) error
}

type holding struct {
	hold
	finished wake.Signal
}

// keep lets later requests find h by key, unless that is empty.
func (s *session) keep(key string, h hold, shown any) Held {
	kept := &holding{h, wake.NewSignal()}
	if key != "" {
		s.mu.Lock()
		s.holdings[key] = kept
		s.mu.Unlock()
	}
	return Held{shown, func(ctx context.Context) error {
		defer s.forget(key, kept)
		select {
		case <-kept.finished:
			return nil
		case <-h.done:
			if err := h.err(); !errors.Is(err, leasing.ErrCancelled) {
				return err
			}
			return nil
		case <-ctx.Done():
			// If the whole session is ending, the program may not have asked for this.
			return cmp.Or(s.giveBack(h, context.Cause(ctx)), s.ctx.Err())
		}
	}}
}

func (s *session) giveBack(h hold, cause error) error {
	release := h.release
	if errors.Is(cause, ErrGone) && h.abandon != nil {
		release = h.abandon
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), workTimeout)
	defer cancel()
	defer context.AfterFunc(s.ctx, func() { time.AfterFunc(partingTimeout, cancel) })()
	return release(ctx)
}

func (s *session) forget(key string, kept *holding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holdings[key] == kept {
		delete(s.holdings, key)
	}
}

// find returns nil if the key names nothing, or there is no session.
func (s *session) find(key string) *holding {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holdings[key]
}

// finish notes that what key names has been used up.
func (s *session) finish(key string) {
	if kept := s.find(key); kept != nil {
		kept.finished.Notify()
	}
}

// heldOr returns what the request's session holds under key, or else what resume makes of the key.
func heldOr[T any](r *Request, key string, resume func(string) (T, error)) (T, error) {
	if kept := r.session.find(key); kept != nil {
		if value, ok := kept.value.(T); ok {
			return value, nil
		}
	}
	return resume(key)
}

// settle is [Request.perform] for work that ends a claim. A session cannot cancel
// it, since the claim would be left neither ended nor renewed.
func (r *Request) settle(work func(context.Context) error) (any, error) {
	if r.session != nil {
		r.Context = r.session.ctx
	}
	return r.perform(work)
}

// stick returns the target that was first given with key.
func (s *session) stick(key string, service *lookup.Service) *lookup.Service {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.sticky[key]; first != nil {
		return first
	}
	for other := range s.sticky {
		if len(s.sticky) < maxSticky {
			break
		}
		delete(s.sticky, other)
	}
	s.sticky[key] = service
	return service
}

// forward returns a method that the session's program answers.
func (s *session) forward(offer context.Context, info remote.MethodInfo) remote.Method {
	if info.Stream {
		return remote.StreamFunc(func(ctx context.Context, arg codec.Raw, send func(codec.Raw) error) error {
			return s.callee.Stream(ctx, offer, info.Name, arg, send)
		})
	}
	return remote.Func(func(ctx context.Context, arg codec.Raw) (codec.Raw, error) {
		return s.callee.Call(ctx, offer, info.Name, arg)
	})
}
