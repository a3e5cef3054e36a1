package machine

import (
	"bytes"
	"cmp"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// eventOverhead is what an event in an outbox counts for beyond its tuple.
const eventOverhead = 160

// eventTuples holds the tuples of the events in all outboxes, each once. It follows
// from the outboxes, so every member counts the same bytes.
type eventTuples struct {
	byValue map[tuple.Tuple]*eventTuple
	bytes   int64
}

type eventTuple struct {
	tuple  [1]tuple.Tuple // as a reply holds it
	events int
}

func (e *eventTuples) intern(t tuple.Tuple) *eventTuple {
	if e.byValue == nil {
		e.byValue = map[tuple.Tuple]*eventTuple{}
	}
	held := e.byValue[t]
	if held == nil {
		held = &eventTuple{tuple: [1]tuple.Tuple{t}}
		e.byValue[t] = held
		e.bytes += int64(t.Size()) + eventOverhead
	}
	return held
}

// hold counts an event that enters an outbox, and gives it its tuple, unless it is a gap.
func (e *eventTuples) hold(event *wire.Reply, held *eventTuple) {
	e.bytes += eventOverhead + int64(len(event.Also))*wire.IDSize
	if held != nil {
		held.events++
		event.Tuples = held.tuple[:]
	}
}

// release follows up a reply that leaves an outbox.
func (e *eventTuples) release(reply wire.Reply) {
	if !reply.Event {
		return
	}
	e.bytes -= eventOverhead + int64(len(reply.Also))*wire.IDSize
	for _, t := range reply.Tuples {
		held := e.byValue[t]
		if held.events--; held.events == 0 {
			delete(e.byValue, t)
			e.bytes -= int64(t.Size()) + eventOverhead
		}
	}
	if e.bytes == 0 {
		e.byValue = nil // A map keeps the room of its largest size.
	}
}

// A notice is one transition of a tuple, on its way to the subscriptions that match.
type notice struct {
	tuple  tuple.Tuple
	held   *eventTuple
	shared map[*session]int // where in each outbox is the event that subscriptions can share
}

// emit posts an event, or one notice of a gap while the client is too far behind.
func (m *Machine) emit(n *notice, w *waiter) {
	s := w.session
	w.events++
	if at, ok := n.shared[s]; ok && w.op.Shared {
		s.outbox[at].Also = append(s.outbox[at].Also, w.op.ID)
		s.outboxSize += wire.IDSize
		m.eventTuples.bytes += wire.IDSize
		w.dropping = false
		return
	}
	// The limit is for shedEvents to keep, between commands. This bounds what one command can add.
	full := s.outboxSize > maxOutbox || m.version >= wire.Version2 && m.eventTuples.bytes/2 > m.limits.Events
	event := wire.Reply{ID: w.op.ID, Event: true, Number: w.events}
	switch {
	case !full:
		n.prepare(m, w)
		m.eventTuples.hold(&event, n.held)
		s.post(event)
	case !w.dropping:
		m.eventTuples.hold(&event, nil)
		s.post(event)
	}
	w.dropping = full
}

// prepare is for when w's event is about to be posted.
func (n *notice) prepare(m *Machine, w *waiter) {
	if n.held == nil {
		n.held, n.shared = m.eventTuples.intern(n.tuple), map[*session]int{}
	}
	if w.op.Shared {
		n.shared[w.session] = len(w.session.outbox)
	}
}

// shedEvents ends the sessions that are furthest behind, until the events that wait
// are within their limit. A client that lives subscribes again, and marks the gap.
func (m *Machine) shedEvents() {
	for m.version >= wire.Version2 && m.eventTuples.bytes > m.limits.Events {
		var last *session
		for _, s := range m.sessions {
			if last == nil || cmp.Or(cmp.Compare(s.lag(), last.lag()), bytes.Compare(s.id[:], last.id[:])) > 0 {
				last = s
			}
		}
		if len(last.receipts) > 0 {
			return // Its client may have used what it took, so that must not go back early.
		}
		m.endLease(last.id, cancelled)
		m.settle()
	}
}

func (s *session) lag() int { return s.outboxSize + len(s.outbox)*eventOverhead }

// saveEventTuples moves the tuples of events out of the saved outboxes, so that each is saved once.
func saveEventTuples(saved *savedState) {
	numbers := map[*tuple.Tuple]int{}
	for i := range saved.Sessions {
		s := &saved.Sessions[i]
		for j := range s.Outbox {
			event := &s.Outbox[j]
			if !event.Event {
				continue
			}
			number := 0
			if len(event.Tuples) > 0 {
				if number = numbers[&event.Tuples[0]]; number == 0 {
					saved.EventTuples = append(saved.EventTuples, event.Tuples[0])
					number = len(saved.EventTuples)
					numbers[&event.Tuples[0]] = number
				}
			}
			event.Tuples, s.EventTuples = nil, append(s.EventTuples, number)
		}
	}
}

// restoreEvents gives the events in the saved outboxes their tuples back, and counts them.
func (e *eventTuples) restoreEvents(saved *savedState) error {
	for _, s := range saved.Sessions {
		for j := range s.Outbox {
			event := &s.Outbox[j]
			if !event.Event {
				continue
			}
			if len(s.EventTuples) > 0 {
				number := s.EventTuples[0]
				if number < 0 || number > len(saved.EventTuples) {
					return fault.Invalidf("an event has tuple %d of %d", number, len(saved.EventTuples))
				}
				event.Tuples, s.EventTuples = saved.EventTuples[max(number-1, 0):number], s.EventTuples[1:]
			}
			if len(event.Tuples) == 0 {
				event.Tuples = nil
				e.hold(event, nil)
			} else {
				e.hold(event, e.intern(event.Tuples[0]))
			}
		}
	}
	return nil
}
