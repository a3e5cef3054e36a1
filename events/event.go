// Package events lets any service tell its clients what happens to it.
//
// The service makes a [Source], offers its methods and calls Emit. A client
// calls [Subscribe] and ranges over the events. A subscription is leased, so a
// listener that vanishes costs the service nothing for long. Events flow down
// the listener's own connection, in order and without repeats; any that were
// lost are reported with [ErrMissed].
package events

import (
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
)

// ErrMissed says that events may have been lost here: the listener fell too far
// behind, its lease ran out, or the source restarted. The subscription goes on.
var ErrMissed = fault.New("events-missed", "events may have been missed")

// An Event is one occurrence at a source.
type Event[E any] struct {
	// Source is the ID of the service that sent it.
	Source uuid.UUID
	// ID names the subscription's run of events at that source.
	ID uint64
	// Seq rises by one with each event, and by more wherever ErrMissed is
	// reported. It keeps rising when the source restarts.
	Seq uint64
	// Handback is what the subscriber gave to [Handback].
	Handback []byte
	Value    E
}

// A Cursor is a subscription's place in its events. Saved and given to [Resume],
// it lets another process carry on from there. It holds the lease's secret.
type Cursor struct {
	Source uuid.UUID
	ID     uint64
	Seq    uint64
	Lease  leasing.ID
}

// The methods of a source, after its name. The name alone streams bare values.
const (
	registerMethod = "/register"
	receiveMethod  = "/receive"
)

type registerRequest struct {
	Filter codec.Raw
	Term   time.Duration
	// Lease, ID and Seq are set by a subscriber that was registered before.
	Lease   leasing.ID
	ID, Seq uint64
}

type registerReply struct {
	Lease   leasing.Lease
	ID, Seq uint64
}

type receiveRequest struct {
	Lease leasing.ID
	After uint64
}

// A delivery is an event, or else a gap that ends at Seq.
type delivery struct {
	Seq   uint64
	Value codec.Raw `djinn:"value,omitempty"`
	Gap   bool      `djinn:"gap,omitempty"`
}
