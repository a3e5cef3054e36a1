// Package history holds the rules of a registrar's record of arrivals, changes and departures: what
// is kept when it is full, what a question selects, and how several records make one. It does no I/O.
package history

import (
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

const (
	// MaxAge is how long an entry is kept.
	MaxAge = 31 * 24 * time.Hour
	// MaxLimit is the most entries that one question may ask for.
	MaxLimit = 100_000
	// MaxMoments is the most moments in one HeldRequest.
	MaxMoments = 16384
	// entryOverhead is about what an entry takes beside its text, in memory and on disk.
	entryOverhead = 160
)

// The registrar's methods for its record.
const (
	MethodRead = "history" // Request → stream of Part
	MethodHeld = "held"    // HeldRequest → []bool
)

// A Kind says what an entry reports.
type Kind string

// The kinds. The first three are an item's, and the next two the registrar's own.
const (
	Added   Kind = "added"
	Changed Kind = "changed"
	Removed Kind = "removed"
	Started Kind = "started"
	Stopped Kind = "stopped"
	// DroppedChanges and DroppedPresence mark that changes, or arrivals and
	// departures, of a Type were dropped for room, the latest from Time.
	DroppedChanges  Kind = "dropped-changes"
	DroppedPresence Kind = "dropped-presence"
)

// An Entry is one thing that happened. Items stay encoded, as the registrar got them.
type Entry struct {
	// Time is in Unix nanoseconds.
	Time  int64
	Kind  Kind
	ID    uuid.UUID     `djinn:"id,omitempty"`
	Stamp catalog.Stamp `djinn:"stamp,omitempty"`
	// Type is the item's first.
	Type string `djinn:"type,omitempty"`
	// Record is the new state, or for Removed the last one. Before is the state before a Changed.
	Record codec.Raw `djinn:"record,omitempty"`
	Before codec.Raw `djinn:"before,omitempty"`
	// Origin is the address that the item came from, or "" for the registrar's machine.
	Origin string         `djinn:"origin,omitempty"`
	Reason catalog.Reason `djinn:"reason,omitempty"`
	Detail string         `djinn:"detail,omitempty"`
}

// Size is what the entry counts for against the record's limit.
func (e *Entry) Size() int { return entryOverhead + len(e.Record) + len(e.Before) + len(e.Detail) }

// SizeOf adds up the sizes of entries.
func SizeOf(entries []*Entry) (size int) {
	for _, e := range entries {
		size += e.Size()
	}
	return size
}

func (e *Entry) isMark() bool { return e.Kind == DroppedChanges || e.Kind == DroppedPresence }

// A Request asks for the newest entries that match.
type Request struct {
	Query catalog.Query
	// Now is the asker's clock, by which every time of the request and its answer goes.
	Now int64
	// Since is the first time wanted, and Until the first that is not. Zero leaves that end open.
	Since, Until int64
	Limit        int
	NoChanges    bool `djinn:"nochanges,omitempty"`
	// HideOwn leaves out Djinn's own services.
	HideOwn bool `djinn:"hideown,omitempty"`
	// Gone asks only for the last departure of each item that has not come back.
	Gone bool `djinn:"gone,omitempty"`
}

// A Part is a piece of an answer, whose entries come oldest first.
type Part struct {
	Entries []Entry
	// More says that the limit left out older entries.
	More bool `djinn:"more,omitempty"`
	// Marks tell of dropped entries that might have matched.
	Marks []Entry `djinn:"marks,omitempty"`
}

// A Moment is an item at some time.
type Moment struct {
	ID   uuid.UUID
	Time int64
}

// A HeldRequest asks, for each moment, whether the registrar was running and held the item then.
type HeldRequest struct {
	Now     int64
	Moments []Moment
}

// Offset returns what to add to a registrar's times to get an asker's. It is in
// whole seconds, so that the delay of a call does not make times vary.
func Offset(askerNow int64, now time.Time) int64 {
	return int64(time.Duration(askerNow - now.UnixNano()).Truncate(time.Second))
}
