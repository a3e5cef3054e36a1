package client

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

const (
	// A call carries about callSize bytes if it has to go alone, and the window is never smaller.
	callSize       = 44 << 10
	routedCallSize = 1 << 20
	// maxCalls bounds the calls in flight, however small.
	maxCalls = 1024
)

// A sender passes an outbox's items to the daemon, in several calls at once if the
// daemon allows. Those run in the order sent. When one fails, it and all after it are
// sent again, and the daemon drops the messages that it has by their numbers.
type sender struct {
	outbox *Outbox

	route    remote.Route
	allowed  int // the bytes that the daemon on route allows in flight; 0 until it has answered
	window   flow.Window
	resumeAt time.Time // when the pause that the daemon asked for ends

	calls        []call // in flight, oldest first
	items, bytes int    // of those together
	request      wire.Publish
}

type call struct {
	pending      *remote.Pending[wire.Published]
	items, bytes int
	commit       item // zero unless the call is one
}

// Run sends until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	s := sender{outbox: o}
	for ctx.Err() == nil {
		if more, _ := o.unsent(0); !more {
			_ = wake.On(ctx, o.work)
			continue
		}
		err := o.link.Do(ctx, func(route remote.Route) error { return s.send(ctx, route) })
		if err != nil && ctx.Err() == nil { // There will be no daemon.
			s.settle(s.next(), wire.Published{}, err)
		}
	}
}

// send works until the outbox is empty or a call fails. It leaves nothing in flight.
// A failure after progress counts as a success, which resets the pause between attempts.
func (s *sender) send(ctx context.Context, route remote.Route) error {
	if route != s.route {
		s.route, s.allowed, s.window = route, 0, flow.Window{}
	}
	defer s.abandon()
	for progressed := false; ; {
		settled, err := s.collect()
		if progressed = progressed || settled; err != nil {
			if s.allowed = 0; progressed {
				return nil
			}
			return err
		}
		var resume <-chan time.Time
		more, commit := s.outbox.unsent(s.items)
		switch now := time.Now(); {
		case !more && len(s.calls) == 0:
			return nil
		case more && now.Before(s.resumeAt):
			resume = time.After(s.resumeAt.Sub(now))
		case more && (len(s.calls) == 0 || !commit && s.hasRoom(now)):
			if len(s.calls) > 0 && !s.outbox.hasSealed(s.items) {
				runtime.Gosched() // A parcel that is not full seldom holds the only message about to be sent.
			}
			s.start(ctx)
			continue
		}
		select {
		case <-s.outbox.work:
		case <-resume:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *sender) hasRoom(now time.Time) bool {
	return s.allowed > 0 && len(s.calls) < maxCalls && s.bytes < s.window.Size(callSize, s.allowed, now)
}

// next puts the items that follow those in flight in s.request.
func (s *sender) next() call {
	size := callSize
	if s.allowed > 0 {
		size = wire.ParcelBytes // A parcel that is most of its frame is kept without a copy.
	}
	items, bytes := s.outbox.peek(s.items, size)
	c := call{items: len(items), bytes: bytes}
	s.request = wire.Publish{Key: s.outbox.key, Commit: items[0].commit, Parcels: s.request.Parcels[:0]}
	if items[0].commit != nil {
		c.commit = items[0]
		return c
	}
	for i := range items {
		s.request.Parcels = append(s.request.Parcels, items[i].parcel)
	}
	return c
}

func (s *sender) start(ctx context.Context) {
	c := s.next()
	c.pending = remote.Start[wire.Published](ctx, s.route, wire.MethodPublish, &s.request, flow.Sender{Work: s.outbox.work})
	clear(s.request.Parcels)
	s.calls, s.items, s.bytes = append(s.calls, c), s.items+c.items, s.bytes+c.bytes
}

// collect settles the calls that have been answered, up to one that must be sent again.
func (s *sender) collect() (progressed bool, _ error) {
	n := 0
	defer func() { s.calls = slices.Delete(s.calls, 0, n) }()
	for ; n < len(s.calls); n++ {
		c := s.calls[n]
		answer, ended, err := c.pending.Poll()
		if !ended {
			break
		}
		if err != nil && !isFinal(err) {
			// A commit goes only when nothing is in flight, so it cannot lie behind a failure.
			if c.commit.commit != nil && errors.Is(err, remote.ErrOutcomeUnknown) {
				c.commit.commit.Repeat = true
			}
			return n > 0, err
		}
		if err == nil {
			s.pace(c.bytes, answer, time.Now())
		}
		s.items, s.bytes = s.items-c.items, s.bytes-c.bytes
		s.settle(c, answer, err)
	}
	return n > 0, nil
}

// pace takes the daemon's word on how to go on. Each pause covers its whole backlog, so they do not add up.
func (s *sender) pace(bytes int, answer wire.Published, now time.Time) {
	s.allowed = answer.Window
	if s.window.Add(bytes, now); answer.Pause > 0 {
		s.window, s.resumeAt = flow.Window{}, now.Add(answer.Pause)
	}
}

// settle reports the outcome of the oldest items, and lets go of them.
func (s *sender) settle(c call, answer wire.Published, err error) {
	if c.commit.outcome != nil {
		c.commit.outcome <- err
	} else if err != nil {
		s.outbox.refused("", err)
	}
	for _, refusal := range answer.Refusals {
		s.outbox.refused(refusal.Request, refusal.Err())
	}
	s.outbox.finish(c.items)
}

func (s *sender) abandon() {
	for _, c := range s.calls {
		c.pending.Abandon()
	}
	clear(s.calls)
	s.calls, s.items, s.bytes = s.calls[:0], 0, 0
}
