// Package merge makes one steady view out of what several registrars, or peers, say. It
// does no I/O, takes no locks, and is given the time.
//
// An item is shown while any source holds it, in the latest state that any has
// reported. A source that is out of reach, or that is starting again, goes on
// holding what it held until there is better evidence.
//
// To keep the view steady, one source's word may outweigh another's, but never for
// more than echoTime, or restoredTime, once both are up to date. So the view ends up as a lookup would.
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
	Cause
}

// A Cause says why an item went.
type Cause struct {
	Reason catalog.Reason
	Detail string
}

// A View is the merged set of items. Set OnChange before use.
type View struct {
	OnChange func(Change)

	shown     catalog.Table[*State]
	items     map[uuid.UUID]*item
	sources   []*Source // registrars
	peers     []*Source
	removed   lease.Table[uuid.UUID, removal]
	reviews   lease.Table[uuid.UUID, struct{}] // ends when an item is to be settled again
	discarded lease.Table[uuid.UUID, catalog.Stamp]
}

type removal struct {
	stamp  catalog.Stamp
	source *Source
}

type item struct {
	current  *State // nil while every holding is outweighed
	holdings []holding
	// aheadUntil is set while current is later than any state that is held.
	aheadUntil time.Duration
}

type holding struct {
	source *Source
	state  *State
	run    int // the source's run when it last said so
	// Another source's expiry of this state counts until then, should this one turn out to be lost.
	disputedUntil time.Duration
	// outweighedUntil is set while a removal elsewhere keeps this from counting.
	outweighedUntil time.Duration
	// term is the lease of a peer's holding.
	term time.Duration
	// A registrar's holding is cancelled or lapsed if the holder, as a peer, has since ended it or fallen silent.
	cancelled, lapsed bool
}

// A Source is one registrar's word, or one peer's.
type Source struct {
	id   uuid.UUID
	peer *peerSource // nil for a registrar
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
		if h := it.heldBy(s); h != nil && now < h.disputedUntil {
			h.outweighedUntil = now + echoTime
			v.settle(id, Cause{Reason: catalog.Expired}, waitForSameRun, now)
		}
	}
}

func (it *item) heldBy(s *Source) *holding {
	if i := slices.IndexFunc(it.holdings, func(h holding) bool { return h.source == s }); i >= 0 {
		return &it.holdings[i]
	}
	return nil
}

// Reset notes the start of a snapshot.
func (v *View) Reset(s *Source) {
	s.run++
	s.synced, s.Cursor = false, catalog.Cursor{}
}

// Synced notes that a source has told everything up to cursor.
func (v *View) Synced(s *Source, cursor catalog.Cursor, warming bool, now time.Duration) {
	returned := !s.synced
	s.synced, s.Cursor, s.warming = true, cursor, warming
	if returned {
		// What it still holds against another's word counts again, unless it too gives that up soon.
		for id, it := range v.items {
			if h := it.heldBy(s); h != nil && h.outweighedUntil != 0 {
				h.outweighedUntil = now + h.timeToFollow(warming)
				v.settle(id, Cause{Reason: catalog.Lost}, waitForAny, now)
			}
		}
	}
	if !warming && s.swept != s.run {
		s.swept = s.run
		v.forget(func(h holding) bool { return h.source == s && h.run != s.run }, now)
	}
	v.Tick(now)
}

// Progress counts the registrars in reach that are up to date, and those that are not yet.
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
func (v *View) Put(s *Source, state *State, now time.Duration) { v.put(s, state, 0, now) }

func (v *View) put(s *Source, state *State, term, now time.Duration) {
	it := v.items[state.ID]
	if it == nil {
		if v.items == nil {
			v.items = map[uuid.UUID]*item{}
		}
		it = new(item)
		v.items[state.ID] = it
	}
	if it.current != nil && it.current.same(state) {
		state = it.current
	}
	held := holding{source: s, state: state, run: s.run, term: term}
	// A registrar that restarts brings back from its journal what has ended meanwhile.
	if old := it.heldBy(s); old != nil && (old.cancelled || old.lapsed) && !s.synced && old.state.Stamp == state.Stamp {
		held.cancelled, held.lapsed, held.outweighedUntil = old.cancelled, old.lapsed, old.outweighedUntil
	}
	// From the source that reported the removal it is no echo, but a return to older data.
	if last, left, ok := v.removed.Get(state.ID, now); ok && last.source != s &&
		last.stamp.SameIncarnation(state.Stamp) && state.Stamp.Version <= last.stamp.Version {
		held.outweighedUntil = now + left.Remaining
	}
	it.holdings = append(slices.DeleteFunc(it.holdings, func(h holding) bool { return h.source == s }), held)
	v.settle(state.ID, Cause{Reason: catalog.Unmatched}, waitForAny, now)
}

func (s *State) same(other *State) bool { return s.Stamp == other.Stamp && s.Equal(&other.Item) }

// Remove notes that a source no longer holds an item, whose last state there had stamp.
func (v *View) Remove(s *Source, id uuid.UUID, stamp catalog.Stamp, cause Cause, now time.Duration) {
	it := v.items[id]
	if it == nil {
		return
	}
	it.holdings = slices.DeleteFunc(it.holdings, func(h holding) bool { return h.source == s })
	for i := range it.holdings {
		h := &it.holdings[i]
		order := h.state.Stamp.Compare(stamp)
		cancelled := cause.Reason == catalog.Cancelled && h.state.Stamp.SameIncarnation(stamp)
		switch {
		case order <= 0 && (h.doubtful() || cancelled), order < 0 && cause.Reason == catalog.Unmatched:
			h.outweighedUntil = now + echoTime
		case order <= 0 && cause.Reason == catalog.Expired:
			h.disputedUntil = now + echoTime
		}
	}
	wasHeld := it.current != nil
	v.settle(id, cause, waitForSameRun, now)
	if wasHeld && it.current == nil && cause.Reason != catalog.Expired {
		v.removed.Grant(id, removal{stamp, s}, echoTime, now)
	}
}

func (v *View) forget(drop func(holding) bool, now time.Duration) {
	for id, it := range v.items {
		it.holdings = slices.DeleteFunc(it.holdings, drop)
		v.settle(id, Cause{Reason: catalog.Lost}, waitForNone, now)
	}
}

// Discard hides an item until it changes, or for DiscardTime.
func (v *View) Discard(id uuid.UUID, now time.Duration) {
	if current := v.Current(id); current != nil {
		v.discarded.Grant(id, current.Stamp, DiscardTime, now)
		v.show(id, Cause{Reason: catalog.Discarded}, now)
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
		if h.state.same(hidden) {
			it.holdings[i].state = shown
		}
	}
	if it.current != nil && it.current.same(hidden) {
		it.current = shown
		v.show(hidden.ID, Cause{Reason: catalog.Unmatched}, now)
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
	for id := range v.reviews.Expire(now) {
		v.settle(id, Cause{Reason: catalog.Lost}, waitForAny, now)
	}
	for id := range v.discarded.Expire(now) {
		v.show(id, Cause{Reason: catalog.Discarded}, now)
	}
	v.expirePeers(now)
	if v.nextAbandon() > now {
		return
	}
	abandoned := func(s *Source) bool { return s.peer == nil && !s.connected && s.lostAt+catalog.WarmUp <= now }
	v.forget(func(h holding) bool { return abandoned(h.source) }, now)
	v.sources = slices.DeleteFunc(v.sources, abandoned)
}

// Next returns when Tick next has work, or lease.Forever.
func (v *View) Next() time.Duration {
	return min(v.removed.Next(), v.reviews.Next(), v.discarded.Next(), v.nextAbandon(), v.nextLapse())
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
