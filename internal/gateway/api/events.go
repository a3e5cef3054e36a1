package api

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/djinn/djinn/events"
)

// An Event is one element of a stream. Its data is sent as JSON.
type Event struct {
	Name string
	Data any
}

// A Source opens a stream of events, which lasts until ctx ends. Nothing that happens
// after it returns may be missed, and the sequence is always run, so it can clean up.
type Source func(ctx context.Context) (iter.Seq2[Event, error], error)

// A Stream is the result of an operation that answers with events.
type Stream struct {
	Open Source
	// Resumable says that it does no harm to keep the source open for a reader who has left.
	Resumable bool
}

// Bare returns an event that has nothing to say but its name.
func Bare(name string) Event { return Event{name, map[string]string{"event": name}} }

func (r *Request) events(open Source) (any, error) { return Stream{open, true}, r.err }

// orGap returns the event of a gap if err says that some were missed, and otherwise what it is given.
func orGap(event Event, err error) (Event, error) {
	if errors.Is(err, events.ErrMissed) {
		return Event{"gap", map[string]string{"event": "gap", "detail": err.Error()}}, nil
	}
	return event, err
}

// eventsOf makes an event of each element, and a gap where some were
// missed. At the end it closes their subscription, if they have one.
func eventsOf[T any](elements iter.Seq2[T, error], subscription io.Closer, describe func(T) Event) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if subscription != nil {
			defer subscription.Close()
		}
		for element, err := range elements {
			if !yield(orGap(describe(element), err)) {
				return
			}
		}
	}
}
