package channel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/channel/internal/listing"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// connectTime bounds one attempt to reach a receiver.
const connectTime = 5 * time.Second

// A Sender is a sending end of a channel. It is safe for concurrent use.
type Sender struct {
	end
	kind      Kind
	outbox    *outbox                 // Of a reliable channel.
	path      atomic.Pointer[udpPath] // Of a datagram channel. It outlasts the connection that opened it.
	connected chan struct{}           // Closed on first reaching a receiver.
	lastError atomic.Pointer[error]
}

// Dial opens a sending end of the channel called name. It waits until it has
// reached the receiver, which may start later; ctx bounds only that.
func Dial(ctx context.Context, client *lookup.Client, name string, options ...Option) (*Sender, error) {
	s := &Sender{outbox: newOutbox(), connected: make(chan struct{})}
	if err := s.init(client, name, options); err != nil {
		return nil, err
	}
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("dial channel %q: %w", name, err)
	}
	return s, nil
}

func (s *Sender) start(ctx context.Context) error {
	if _, err := s.client.Await(ctx, s.template, 1); err != nil {
		return err
	}
	s.running.Go(s.follow)
	if err := s.wait(ctx, s.connected); err != nil {
		return err
	}
	return s.register(ctx, listing.Sender, listing.Channel{Kind: string(s.kind)})
}

// follow serves the newest receiver, and the next, until the sender stops.
func (s *Sender) follow() {
	defer s.setPath(nil)
	for attempt := range backoff.Attempts(s.ctx, 20*time.Millisecond, time.Second) {
		attempt.Wake = s.receivers.Changed()
		err := lookup.ErrNoMatch
		if receiver, ok := s.newest(); ok {
			err = s.serve(receiver)
		}
		if errors.Is(err, fault.ErrDenied) || errors.Is(err, fault.ErrInvalid) {
			s.stop(err)
		} else if err != nil {
			s.lastError.Store(&err)
		}
	}
}

// serve sends to one receiver for as long as it can be reached and has no
// successor. A receiver that merely drops out of lookup is still served.
func (s *Sender) serve(receiver lookup.Item) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	wanted, leave := context.WithCancel(s.ctx)
	defer leave()
	// Calls outlast wanted, so that a receiver can still say what it took.
	calls, abandon := context.WithCancel(context.WithoutCancel(s.ctx))
	defer abandon()
	watching.Go(func() {
		_, _ = s.awaitNewest(wanted, func(item lookup.Item) bool { return item.ID != receiver.ID })
		leave()
		if wake.After(calls, handoverTime) == nil {
			abandon()
		}
	})

	route, opened, err := s.connect(wanted, receiver)
	if err != nil {
		return err
	}
	if s.kind == Datagram {
		path, err := openUDPPath(s.ctx, route.Conn, opened)
		if err != nil {
			return err
		}
		s.setPath(path)
	}
	s.lastError.Store(nil)
	if !wake.IsClosed(s.connected) {
		close(s.connected)
	}
	if s.kind == Reliable {
		return s.outbox.pump(calls, route, wanted.Done())
	}
	if wake.On(wanted, route.Conn.Done()) != nil {
		return nil
	}
	return route.Conn.Err()
}

func (s *Sender) setPath(path *udpPath) {
	if old := s.path.Swap(path); old != nil {
		old.socket.Close()
	}
}

func (s *Sender) connect(ctx context.Context, receiver lookup.Item) (route remote.Route, opened openReply, err error) {
	kind := Kind(listing.Of(receiver).Kind)
	switch {
	case !wake.IsClosed(s.connected) && (kind == Reliable || kind == Datagram):
		s.kind = kind
	case kind != s.kind || kind == "":
		return route, opened, fault.Invalidf("the receiver of channel %q is now of another kind, %q", s.name, kind)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	if route, err = s.client.Route(ctx, receiver); errors.Is(err, ErrClosed) {
		s.stop(err)
	} else if err == nil {
		host := hostOf(route.Conn.RemoteAddr()).WithZone("")
		opened, err = remote.Call[openReply](ctx, route, "Open", openRequest{Host: host.String()})
	}
	return route, opened, err
}

// Kind returns the kind that the receiver chose.
func (s *Sender) Kind() Kind { return s.kind }

// Send sends a copy of message. On a reliable channel it queues the message,
// and waits only while the queue is full. On a datagram channel it never waits,
// and a message sent while no receiver is in reach is lost.
func (s *Sender) Send(ctx context.Context, message []byte) error {
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	if s.kind == Datagram {
		if len(message) > MaxDatagramSize {
			return fault.Limit("datagram size", len(message), MaxDatagramSize)
		}
		if path := s.path.Load(); path != nil {
			path.send(message)
		}
		return nil
	}
	if len(message) > MaxMessageSize {
		return fault.Limit("message size", len(message), MaxMessageSize)
	}
	for full := s.outbox.add(message); full != nil; full = s.outbox.add(message) {
		if err := s.wait(ctx, full); err != nil {
			return err
		}
	}
	return nil
}

// Flush waits until a receiver has taken every message sent so far. On a
// datagram channel there is nothing to wait for.
func (s *Sender) Flush(ctx context.Context) error {
	_, sent, _ := s.outbox.progress()
	for {
		taken, _, drained := s.outbox.progress()
		if taken >= sent {
			return nil
		}
		if err := s.wait(ctx, drained); err != nil {
			return err
		}
	}
}

// wait waits for until. If ctx ends first, its error tells what keeps the receiver out of reach.
func (s *Sender) wait(ctx context.Context, until <-chan struct{}) error {
	_, err := wake.ReceiveWhile(ctx, s.ctx, until)
	if last := s.lastError.Load(); err != nil && last != nil && s.ctx.Err() == nil {
		return fmt.Errorf("%w, after: %w", err, *last)
	}
	return err
}

// Close takes the sender out of lookup. Call Flush first: Close gives up on
// queued messages, and its error then says how many were not seen to be taken.
func (s *Sender) Close() error {
	s.stop(ErrClosed)
	s.running.Wait()
	s.release()
	if taken, sent, _ := s.outbox.progress(); taken < sent {
		return fmt.Errorf("channel %q %w before %d messages were taken", s.name, ErrClosed, sent-taken)
	}
	return nil
}
