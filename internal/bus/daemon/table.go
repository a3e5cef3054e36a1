package daemon

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

// maxCached bounds the subscriptions, summed over subjects, whose matches are remembered.
const maxCached = 1 << 16

// A subscription belongs to a client of this daemon, or of a follower. The daemon's lock guards it.
type subscription struct {
	member    uint64 // its name among daemons
	interests []wire.Interest
	group     string
	router    uint64
	since     time.Time
	from      uint64            // the journal's last number when this daemon learned of it
	marks     [laneCount]uint64 // scratch, each under its lane's lock

	follower *follower // nil if it is a client's, which has the rest

	id      uuid.UUID
	queue   *queue
	born    uint64 // the daemon's version before it was made
	version uint64
	client  string        // the address that last spoke for it
	streams int           // open to the client
	left    time.Time     // when streams last fell
	sent    atomic.Uint64 // of the queue's count; needs no lock
}

// isPresent reports whether a message for the subscription would be handled now.
func (s *subscription) isPresent() bool {
	if s.follower == nil {
		return s.streams > 0
	}
	return s.follower.isPresent()
}

// awaits reports whether the subscription would get a message on name now, rather than once its holder is back.
func (s *subscription) awaits(name string) bool {
	return s.isPresent() && slices.ContainsFunc(s.interests, func(w wire.Interest) bool {
		return !w.Away && (len(s.interests) == 1 || subject.Match(w.Pattern, name))
	})
}

// overlaps reports whether the subscription wants any subject that the patterns select.
func (s *subscription) overlaps(patterns []string) bool {
	for _, w := range s.interests {
		for _, pattern := range patterns {
			if _, ok := subject.Intersect(w.Pattern, pattern); ok {
				return true
			}
		}
	}
	return false
}

// hasPassed reports whether the subscription is the router that a parcel came by.
func (s *subscription) hasPassed(p *wire.Parcel) bool {
	return s.router != 0 && slices.Contains(p.Via, s.router)
}

// An audience is the subscriptions that match one subject.
type audience struct {
	plain  []*subscription
	groups [][]*subscription
}

func (a *audience) awaits(name string) bool {
	awaits := func(s *subscription) bool { return s.awaits(name) }
	return slices.ContainsFunc(a.plain, awaits) ||
		slices.ContainsFunc(a.groups, func(members []*subscription) bool { return slices.ContainsFunc(members, awaits) })
}

// pick chooses the member of a group that gets a message, from those present if any
// are. The choice depends on the message alone, so two daemons that are both handed
// it by routers agree.
func pick(members []*subscription, name string, source uuid.UUID, seq uint64) *subscription {
	message := binary.LittleEndian.Uint64(source[:]) + seq
	var best *subscription
	var bestScore uint64
	for _, s := range members {
		score := mix(mix(message)^s.member) >> 1
		if s.awaits(name) {
			score |= 1 << 63
		}
		if best == nil || score > bestScore {
			best, bestScore = s, score
		}
	}
	return best
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// A table finds the audience of a subject, and remembers it until a subscription changes.
// Any number may match at once, or one may set interests.
type table struct {
	trie subject.Trie[*subscription]

	mu     sync.Mutex // among those who match
	cache  map[string]audience
	cached int
}

// setInterests refiles s.
func (t *table) setInterests(s *subscription, interests []wire.Interest) {
	for _, w := range s.interests {
		t.trie.Remove(w.Pattern, s)
	}
	s.interests = interests
	for _, w := range interests {
		t.trie.Add(w.Pattern, s)
	}
	t.cache = nil
}

// match returns an audience that is valid until scratch is used again.
func (t *table) match(name string, scratch *[]*subscription) audience {
	if subject.IsInbox(name) { // Most are used once.
		return sortIntoGroups(t.search(name, scratch))
	}
	t.mu.Lock()
	a, ok := t.cache[name]
	t.mu.Unlock()
	if ok {
		return a
	}
	found := t.search(name, scratch)
	a = sortIntoGroups(slices.Clone(found))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cache == nil || t.cached > maxCached {
		t.cache, t.cached = map[string]audience{}, 0
	}
	t.cache[strings.Clone(name)] = a
	t.cached += len(found) + 4
	return a
}

func (t *table) search(name string, scratch *[]*subscription) []*subscription {
	*scratch = t.trie.Match((*scratch)[:0], name)
	slices.SortFunc(*scratch, func(a, b *subscription) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.member, b.member))
	})
	return slices.Compact(*scratch)
}

func sortIntoGroups(sorted []*subscription) (a audience) {
	for len(sorted) > 0 {
		n := 1
		for n < len(sorted) && sorted[n].group == sorted[0].group {
			n++
		}
		if sorted[0].group == "" {
			a.plain = sorted[:n]
		} else {
			a.groups = append(a.groups, sorted[:n])
		}
		sorted = sorted[n:]
	}
	return a
}
