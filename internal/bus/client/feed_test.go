package client

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// A feedScript is a daemon that sends what the test gives it, and passes on what it is asked.
type feedScript struct {
	deliveries   chan wire.Delivery
	subscribed   chan wire.Subscribe
	acks         chan wire.Ack
	unsubscribed chan uuid.UUID
}

func recordIn[A any](calls chan A) remote.Method {
	return remote.Func(func(_ context.Context, arg A) (struct{}, error) {
		calls <- arg
		return struct{}{}, nil
	})
}

func (r *rig) serveFeed() feedScript {
	s := feedScript{make(chan wire.Delivery), make(chan wire.Subscribe, 8), make(chan wire.Ack, 8), make(chan uuid.UUID, 8)}
	r.serve("a", remote.Methods{
		wire.MethodUpdate: recordIn(s.subscribed), wire.MethodAck: recordIn(s.acks), wire.MethodUnsubscribe: recordIn(s.unsubscribed),
		wire.MethodSubscribe: remote.StreamFunc(func(ctx context.Context, call wire.Subscribe, send func(wire.Delivery) error) error {
			for s.subscribed <- call; ; {
				delivery, err := wake.ReceiveWhile(ctx, r.ctx, s.deliveries)
				if err == nil {
					err = send(delivery)
				}
				if err != nil {
					return err
				}
			}
		}),
	})
	return s
}

// deliver sends an empty delivery, and lets the feed deal with it.
func (s feedScript) deliver(queue, entry uint64) {
	s.deliveries <- wire.Delivery{Cursor: wire.Cursor{Queue: queue, Entry: entry}}
	time.Sleep(time.Second)
}

func TestAFeedResumesWhereItWasWithItsLatestInterests(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		s, feed := r.serveFeed(), NewFeed(r.link, wire.Subscribe{})
		handled := make(chan wire.Delivery, 8)
		r.run(func(ctx context.Context) { _ = feed.Run(ctx, func(d wire.Delivery) { handled <- d }) })
		first := <-s.subscribed
		if first.Resume != nil || wake.IsClosed(feed.Confirmed()) {
			t.Fatalf("before any answer the feed is confirmed, or resumes from %v", first.Resume)
		}
		s.deliver(7, 0)
		if !wake.IsClosed(feed.Confirmed()) || len(handled) > 0 {
			t.Fatal("an empty delivery must confirm the feed, and go no further")
		}
		cursor := wire.Cursor{Queue: 7, Entry: 2, Count: 5}
		s.deliveries <- wire.Delivery{Cursor: cursor, Loss: wire.Loss{Count: 5}}
		if got := <-handled; got.Loss.Count != 5 {
			t.Errorf("handled %+v", got)
		}
		must(t, feed.Update(r.ctx, []wire.Interest{{Pattern: "new"}}))
		<-s.subscribed

		r.loseAnswer()
		again := <-s.subscribed
		if again.ID != first.ID || again.Version != 1 || len(again.Interests) != 1 {
			t.Errorf("it asked for %+v, after %+v", again, first)
		}
		if again.Resume == nil || again.Resume.Cursor != cursor || again.Resume.Age < time.Second {
			t.Errorf("it resumed from %+v, want %+v", again.Resume, cursor)
		}
	})
}

func TestAFeedAcknowledgesEachQueueInSteps(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		s, feed := r.serveFeed(), NewFeed(r.link, wire.Subscribe{})
		r.run(func(ctx context.Context) { _ = feed.Run(ctx, nil) })
		for _, entry := range []uint64{ackEvery - 1, ackEvery + 5, 2 * ackEvery, 3 * ackEvery} {
			s.deliver(1, entry)
		}
		s.deliver(2, ackEvery)
		var got []uint64
		for range len(s.acks) {
			got = append(got, (<-s.acks).Entry)
		}
		if want := []uint64{ackEvery + 5, 3 * ackEvery, ackEvery}; !slices.Equal(got, want) {
			t.Errorf("it acknowledged %v, want %v", got, want)
		}
	})
}

func TestAFeedUnsubscribesWhenItsContextEnds(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		s := r.serveFeed()
		if err := NewFeed(r.link, wire.Subscribe{}).Run(r.within(time.Second), nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		if len(s.unsubscribed) != 1 || <-s.unsubscribed != (<-s.subscribed).ID {
			t.Error("the daemon was not told")
		}
	})
}

func TestARefusalEndsAFeedThatWasRunning(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		confirmed := false
		r.serve("a", remote.Methods{wire.MethodSubscribe: remote.StreamFunc(func(_ context.Context, _ wire.Subscribe, send func(wire.Delivery) error) error {
			if confirmed {
				return remote.ErrInvalid
			}
			confirmed = true
			return errors.Join(send(wire.Delivery{}), remote.ErrDenied)
		})})
		if err := NewFeed(r.link, wire.Subscribe{}).Run(r.ctx, nil); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("got %v", err)
		}
	})
}
