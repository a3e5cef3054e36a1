package history

import (
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
)

// slack is how far apart two registrars may note one event.
const slack = int64(2 * time.Second)

// origin lets a recorded item be judged as a live one is.
type origin string

func (o origin) Origin() string           { return string(o) }
func (origin) WatcherTerm() time.Duration { return 0 }

// revisionOf returns nil unless there is a record that v may see.
func revisionOf(record codec.Raw, from string, v reading.Viewer) *reading.Revision[origin] {
	if record == "" {
		return nil
	}
	rev, err := reading.Decode[origin](record)
	if err != nil || !rev.VisibleTo(v) {
		return nil
	}
	rev.Registration = origin(from)
	return rev
}

// Validate reports what is wrong with a request.
func (r *Request) Validate() error {
	switch {
	case r.Limit < 1:
		return fault.Invalidf("cannot ask for %d entries", r.Limit)
	case r.Limit > MaxLimit:
		return fault.Limit("entries of the history", r.Limit, MaxLimit)
	case r.Until != 0 && r.Until <= r.Since:
		return fault.Invalidf("the period ends before it begins: since must be earlier than until")
	}
	return r.Query.Validate()
}

// Select answers a request from a record, as v may see it. Offset is from [Offset].
func Select(entries []*Entry, r *Request, v reading.Viewer, offset int64) (answer Part) {
	passed := map[uuid.UUID]bool{} // for Gone: the items whose last entry has been seen
	for _, kept := range slices.Backward(entries) {
		e := *kept
		// An entry from the registrar's future was dated by a better clock than it has now.
		if e.Time+offset < r.Now+int64(time.Minute) {
			e.Time += offset
		}
		if e.isMark() {
			if r.wantsMark(&e, v) {
				answer.Marks = append(answer.Marks, e)
			}
			continue
		}
		if r.Until != 0 && e.Time >= r.Until || r.NoChanges && e.Kind == Changed || answer.More {
			continue
		}
		if r.Gone {
			last := !passed[e.ID]
			if passed[e.ID] = true; !last || e.Kind != Removed {
				continue
			}
		}
		if r.precedes(&e) || e.Record != "" && !r.show(&e, v) {
			continue
		}
		if answer.More = len(answer.Entries) == r.Limit; !answer.More {
			answer.Entries = append(answer.Entries, e)
		}
	}
	slices.Reverse(answer.Entries)
	return answer
}

// precedes reports whether an entry is from before the period. For an asker with no clock, its time can be negative.
func (r *Request) precedes(e *Entry) bool { return r.Since != 0 && e.Time < r.Since }

// show reports whether an item's entry is selected, and makes it what v may see.
// A change counts if the item matched before it or after.
func (r *Request) show(e *Entry, v reading.Viewer) bool {
	// A record spells out its types, so most that do not match need no decoding.
	lacks := func(name string) bool {
		return !strings.Contains(string(e.Record), name) && !strings.Contains(string(e.Before), name)
	}
	if r.Query.ID != uuid.Nil && r.Query.ID != e.ID || slices.ContainsFunc(r.Query.Types, lacks) {
		return false
	}
	after, before := revisionOf(e.Record, e.Origin, v), revisionOf(e.Before, e.Origin, v)
	if after == nil || r.HideOwn && after.Satisfies((*catalog.Item).IsOwn) || !after.Selected(&r.Query, v) && !before.Selected(&r.Query, v) {
		return false
	}
	if e.Record, e.Before, e.Origin = after.EncodingFor(v), "", ""; before != nil {
		e.Before = before.EncodingFor(v)
	}
	return true
}

func (r *Request) wantsMark(mark *Entry, v reading.Viewer) bool {
	if r.precedes(mark) || mark.Kind == DroppedChanges && (r.NoChanges || r.Gone) {
		return false
	}
	like, ofTypes := &catalog.Item{Types: []string{mark.Type}}, catalog.Query{Types: r.Query.Types}
	return mark.Type == "" || ofTypes.Matches(like) && v.Sees(like) && (!r.HideOwn || !like.IsOwn())
}

// A turn is an arrival or a departure, or a start or a stop.
type turn struct {
	time int64
	on   bool
}

// steady reports whether something was on for all the time around at, given its turns and how it is now.
func steady(turns []turn, at int64, onNow bool) bool {
	next, _ := slices.BinarySearchFunc(turns, at-slack, func(t turn, from int64) int {
		if t.time < from {
			return -1
		}
		return 1
	})
	if next == len(turns) {
		return onNow
	}
	return turns[next].time > at+slack && !turns[next].on
}

// Held answers a [HeldRequest] from a record, and from holds, which says whether v sees an item now.
func Held(entries []*Entry, moments []Moment, v reading.Viewer, offset int64, holds map[uuid.UUID]bool) []bool {
	turns := map[uuid.UUID][]turn{uuid.Nil: nil} // The registrar's own have no ID.
	for _, m := range moments {
		turns[m.ID] = nil
	}
	for _, e := range entries {
		if _, asked := turns[e.ID]; asked && e.Kind != Changed && !e.isMark() && (e.Record == "" || revisionOf(e.Record, e.Origin, v) != nil) {
			turns[e.ID] = append(turns[e.ID], turn{e.Time + offset, e.Kind == Added || e.Kind == Started})
		}
	}
	held := make([]bool, len(moments))
	for i, m := range moments {
		held[i] = steady(turns[uuid.Nil], m.Time, true) && steady(turns[m.ID], m.Time, holds[m.ID])
	}
	return held
}

// Present returns the latest entry of each item that has arrived and not left.
func Present(entries []*Entry) (present []Entry) {
	latest, settled := map[uuid.UUID]int{}, map[uuid.UUID]bool{}
	for i, e := range slices.Backward(entries) {
		if e.Record == "" || settled[e.ID] {
			continue
		}
		if _, ok := latest[e.ID]; !ok {
			latest[e.ID] = i
		}
		// A change alone proves nothing, since the departure after it may have been dropped.
		if settled[e.ID] = e.Kind != Changed; e.Kind == Added {
			present = append(present, *entries[latest[e.ID]])
		}
	}
	slices.Reverse(present)
	return present
}
