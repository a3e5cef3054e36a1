package discovery

import (
	"context"
	"iter"
	"slices"

	"github.com/djinn/djinn/internal/base/wake"
)

// An EventKind says what happened to a registrar.
type EventKind string

// For each connection the order is Discovered, any number of Changed, Discarded.
const (
	Discovered EventKind = "discovered"
	// Changed means that the registrar's groups changed and it is still wanted.
	// A Finder that has locators alone, and no groups, does not report it.
	Changed   EventKind = "changed"
	Discarded EventKind = "discarded"
)

// An Event is a change in what Current returns.
type Event struct {
	Kind      EventKind
	Registrar Registrar
}

// Watch reports every registrar in reach as Discovered, and then the changes,
// until ctx ends or the Finder closes. Nothing queues: a slow listener is told
// the difference between what it last saw and the present.
func (f *Finder) Watch(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		var told []Registrar
		for {
			now := f.current.Load()
			for _, event := range now.since(told) {
				if !yield(event) {
					return
				}
			}
			told = now.registrars
			if _, err := wake.ReceiveWhile(ctx, f.life, now.changed); err != nil {
				return
			}
		}
	}
}

func (s *snapshot) since(told []Registrar) []Event {
	index := func(in []Registrar, r Registrar) int {
		return slices.IndexFunc(in, func(other Registrar) bool { return other.Conn == r.Conn })
	}
	var events []Event
	for _, r := range told {
		if index(s.registrars, r) < 0 {
			events = append(events, Event{Discarded, r})
		}
	}
	for _, r := range s.registrars {
		if i := index(told, r); i < 0 {
			events = append(events, Event{Discovered, r})
		} else if s.byGroup && !r.equal(told[i]) {
			events = append(events, Event{Changed, r})
		}
	}
	return events
}
