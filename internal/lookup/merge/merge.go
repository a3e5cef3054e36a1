// Package merge makes one steady view out of what several registrars say. It
// does no I/O, takes no locks, and is given the time.
//
// An item is shown while any source holds it, in the latest state that any has
// reported. A source that is out of reach, or that is starting again, goes on
// holding what it held until there is better evidence.
package merge

import (
	"iter"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

const (
	// echoTime is how long a removal outweighs late news of the same state from other sources.
	echoTime = 10 * time.Second
	// DiscardTime is how long Discard hides an item that does not change.
	DiscardTime = 10 * time.Second
)

// A State is a record, and whether the cache's filter let it through.
type State struct {
	catalog.Record
	Hidden bool
}

// A Change is one step of the view. Before is nil for an addition, and After for a removal.
type Change struct {
	Before, After *State
	Reason        catalog.Reason
}

// A View is the merged set of items. Set OnChange before use.
type View struct {
	OnChange func(Change)

	shown     catalog.Table[*State]
	items     map[uuid.UUID]*item
	sources   []*Source
	removed   lease.Table[uuid.UUID, catalog.Stamp]
	discarded lease.Table[uuid.UUID, catalog.Stamp]
}

type item struct {
	current  *State
	holdings []holding
}

type holding struct {
	source *Source
	state  *State
	run    int // the source's run when it last said so
	// Another source's expiry of this state counts until then, should this one turn out to be lost.
	disputedUntil time.Duration
}

// A Source is one registrar's word.
type Source struct {
	id uuid.UUID
	// Cursor is where to resume, or zero.
	Cursor catalog.Cursor

	connected, synced, warming bool
	lostAt                     time.Duration
	run                        int // rises with each snapshot
	swept                      int // the last run after which older holdings were dropped
}

// doubtful reports whether the holding is only remembered.
func (h holding) doubtful() bool { return !h.source.connected || h.run != h.source.run }

// Connect returns the source for a new connection to a registrar.
func (v *View) Connect(id uuid.UUID) *Source {
	i := slices.IndexFunc(v.sources, func(s *Source) bool { return s.id == id && !s.connected })
	if i < 0 {
		i, v.sources = len(v.sources), append(v.sources, &Source{id: id})
	}
	v.sources[i].connected = true
	return v.sources[i]
}

// Disconnect notes that a source is out of reach.
func (v *View) Disconnect(s *Source, now time.Duration) {
	s.connected, s.synced, s.lostAt = false, false, now
	// A pulled cable takes seconds to notice, during which the source could not confirm an expiry.
	for id, it := range v.items {
		held := len(it.holdings)
		it.holdings = slices.DeleteFunc(it.holdings, func(h holding) bool { return h.source == s && now < h.disputedUntil })
		if len(it.holdings) < held {
			v.settle(id, catalog.Expired, false, now)
		}
	}
}

// Reset notes the start of a snapshot.
func (v *View) Reset(s *Source) {
	s.run++
	s.synced, s.Cursor = false, catalog.Cursor{}
}

// Synced notes that a source has told everything up to cursor.
func (v *View) Synced(s *Source, cursor catalog.Cursor, warming bool, now time.Duration) {
	s.synced, s.Cursor, s.warming = true, cursor, warming
	if !warming && s.swept != s.run {
		s.swept = s.run
		v.forget(func(h holding) bool { return h.source == s && h.run != s.run }, now)
	}
	v.Tick(now)
}

// Progress counts the sources in reach that are up to date, and those that are not yet.
func (v *View) Progress() (synced, syncing int) {
	for _, s := range v.sources {
		if s.synced {
			synced++
		} else if s.connected {
			syncing++
		}
	}
	return synced, syncing
}

// Put notes that a source holds a state.
func (v *View) Put(s *Source, state *State, now time.Duration) {
	if floor, _, ok := v.removed.Get(state.ID, now); ok && floor.SameIncarnation(state.Stamp) && state.Stamp.Version <= floor.Version {
		return
	}
	it := v.items[state.ID]
	if it == nil {
		if v.items == nil {
			v.items = map[uuid.UUID]*item{}
		}
		it = &item{current: state}
		v.items[state.ID] = it
	}
	// Of two copies of one state, one may have been stripped of loopback endpoints.
	switch order := state.Stamp.Compare(it.current.Stamp); {
	case order > 0 || order == 0 && len(state.Endpoints) > len(it.current.Endpoints):
		it.current = state
	case order == 0:
		state = it.current
	}
	it.holdings = slices.DeleteFunc(it.holdings, func(h holding) bool { return h.source == s })
	it.holdings = append(it.holdings, holding{source: s, state: state, run: s.run})
	v.show(state.ID, catalog.Unmatched, now)
}

// Remove notes that a source no longer holds an item, whose last state there had stamp.
func (v *View) Remove(s *Source, id uuid.UUID, stamp catalog.Stamp, reason catalog.Reason, now time.Duration) {
	it := v.items[id]
	if it == nil {
		return
	}
	it.holdings = slices.DeleteFunc(it.holdings, func(h holding) bool {
		order := h.state.Stamp.Compare(stamp)
		cancelled := reason == catalog.Cancelled && h.state.Stamp.SameIncarnation(stamp)
		return h.source == s || order <= 0 && (h.doubtful() || cancelled) || order < 0 && reason == catalog.Unmatched
	})
	for i, h := range it.holdings {
		if reason == catalog.Expired && h.state.Stamp.Compare(stamp) <= 0 {
			it.holdings[i].disputedUntil = now + echoTime
		}
	}
	if len(it.holdings) == 0 && reason != catalog.Expired {
		v.removed.Grant(id, stamp, echoTime, now)
	}
	// Another source that lags behind will catch up, so the latest state stays.
	v.settle(id, reason, false, now)
}

func (v *View) forget(drop func(holding) bool, now time.Duration) {
	for id, it := range v.items {
		if kept := slices.DeleteFunc(it.holdings, drop); len(kept) < len(it.holdings) {
			it.holdings = kept
		}
		v.settle(id, catalog.Lost, true, now)
	}
}

// settle removes an item that nobody holds. It falls back to the best state
// still held if told to, or if the latest incarnation has gone altogether.
func (v *View) settle(id uuid.UUID, reason catalog.Reason, fallBack bool, now time.Duration) {
	it := v.items[id]
	if len(it.holdings) == 0 {
		delete(v.items, id)
	} else {
		best := slices.MaxFunc(it.holdings, func(a, b holding) int { return a.state.Stamp.Compare(b.state.Stamp) }).state
		if best.Stamp != it.current.Stamp && (fallBack || !best.Stamp.SameIncarnation(it.current.Stamp)) {
			it.current = best
		}
	}
	v.show(id, reason, now)
}

// show makes the table agree with an item's current state, and reports the difference.
func (v *View) show(id uuid.UUID, reason catalog.Reason, now time.Duration) {
	var after *State
	if it := v.items[id]; it != nil && !it.current.Hidden {
		if stamp, _, ok := v.discarded.Get(id, now); !ok || stamp != it.current.Stamp {
			after = it.current
		}
	}
	before, _ := v.shown.Get(id)
	switch {
	case before == after:
	case after == nil:
		v.shown.Remove(id)
		v.OnChange(Change{Before: before, Reason: reason})
	default:
		v.shown.Put(after)
		if before == nil || !before.Equal(&after.Item) {
			v.OnChange(Change{Before: before, After: after})
		}
	}
}

// Discard hides an item until it changes, or for DiscardTime.
func (v *View) Discard(id uuid.UUID, now time.Duration) {
	if it := v.items[id]; it != nil {
		v.discarded.Grant(id, it.current.Stamp, DiscardTime, now)
		v.show(id, catalog.Discarded, now)
	}
}

// Reveal shows a hidden state after all, if it is still held.
func (v *View) Reveal(hidden *State, now time.Duration) {
	it := v.items[hidden.ID]
	if it == nil {
		return
	}
	shown := &State{Record: hidden.Record}
	for i, h := range it.holdings {
		if h.state.Stamp == hidden.Stamp {
			it.holdings[i].state = shown
		}
	}
	if it.current.Stamp == hidden.Stamp {
		it.current = shown
		v.show(hidden.ID, catalog.Unmatched, now)
	}
}

// Current returns an item's state, even a hidden one, or nil.
func (v *View) Current(id uuid.UUID) *State {
	if it := v.items[id]; it != nil {
		return it.current
	}
	return nil
}

// Tick does what is due by now.
func (v *View) Tick(now time.Duration) {
	for range v.removed.Expire(now) { // Expire drops what it yields
	}
	for id := range v.discarded.Expire(now) {
		v.show(id, catalog.Discarded, now)
	}
	if v.nextAbandon() > now {
		return
	}
	abandoned := func(s *Source) bool { return !s.connected && s.lostAt+catalog.WarmUp <= now }
	v.forget(func(h holding) bool { return abandoned(h.source) }, now)
	v.sources = slices.DeleteFunc(v.sources, abandoned)
}

// Next returns when Tick next has work, or lease.Forever.
func (v *View) Next() time.Duration {
	return min(v.removed.Next(), v.discarded.Next(), v.nextAbandon())
}

// nextAbandon returns when a lost source's word stops counting. That takes
// another source that can be trusted, and time for holders to register there.
func (v *View) nextAbandon() time.Duration {
	next := lease.Forever
	if slices.ContainsFunc(v.sources, func(s *Source) bool { return s.synced && !s.warming }) {
		for _, s := range v.sources {
			if !s.connected {
				next = min(next, s.lostAt+catalog.WarmUp)
			}
		}
	}
	return next
}

// Len counts the items shown.
func (v *View) Len() int { return v.shown.Len() }

// Get returns an item that is shown.
func (v *View) Get(id uuid.UUID) (*State, bool) { return v.shown.Get(id) }

// Select yields the items shown that q matches.
func (v *View) Select(q *catalog.Query) iter.Seq[*State] { return v.shown.Select(q) }
