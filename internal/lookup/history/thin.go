package history

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
)

const (
	// itemShares is how many items it takes to fill a record that has been thinned.
	itemShares  = 64
	itemBuckets = 16 * itemShares
	// depthStep is the precision, in bytes, with which types get equal room.
	depthStep = 4 << 10
	// maxMarks bounds the types whose losses are told apart.
	maxMarks = 256
)

// A group is the changes of a type, or its arrivals and departures.
type group struct {
	typ  string
	mark Kind
}

func groupOf(e *Entry) group {
	if e.Kind == Changed || e.Kind == DroppedChanges {
		return group{e.Type, DroppedChanges}
	}
	return group{e.Type, DroppedPresence}
}

// Thin returns the entries to keep, in a new list: none from before oldest and, if they take more than
// limit bytes, at most three quarters of that. Room is made at the cost
// of whatever fills it. First each item is cut to a share. Then the groups that
// take the most lose their oldest entries. Marks at the start say what went.
func Thin(entries []*Entry, limit int, oldest int64) []*Entry {
	t := thinning{entries: entries, dropped: make([]bool, len(entries)), marks: map[group]int64{}}
	for i := range entries {
		switch e := entries[i]; {
		case e.Time < oldest:
			t.dropped[i] = true
		case e.isMark():
			t.drop(i)
		default:
			t.size += e.Size()
		}
	}
	if t.size > limit {
		t.capItems(limit / itemShares)
		t.levelGroups(limit/4*3 - maxMarks*entryOverhead)
	}
	kept := make([]*Entry, 0, len(entries))
	for g, at := range t.marks {
		kept = append(kept, &Entry{Time: at, Kind: g.mark, Type: g.typ})
	}
	slices.SortFunc(kept, func(a, b *Entry) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Kind, b.Kind)) })
	for i, e := range entries {
		if !t.dropped[i] {
			kept = append(kept, e)
		}
	}
	return kept
}

// LatestMarks returns one mark for each group, out of those of several registrars.
func LatestMarks(marks []Entry) []Entry {
	all := collect.Map(marks, func(e Entry) *Entry { return &e })
	return collect.Map(Thin(all, SizeOf(all), 0), func(e *Entry) Entry { return *e })
}

type thinning struct {
	entries []*Entry
	dropped []bool
	size    int // before thinning
	marks   map[group]int64
}

func (t *thinning) drop(i int) {
	g := groupOf(t.entries[i])
	latest, known := t.marks[g]
	if !known && len(t.marks) >= maxMarks-2 {
		g.typ = "" // stands for any type
		latest = t.marks[g]
	}
	t.dropped[i], t.marks[g] = true, max(latest, t.entries[i].Time)
}

// capItems keeps about share bytes of each item's changes, and as much of its arrivals and departures.
func (t *thinning) capItems(share int) {
	// Few items come near their share, so only those of a bucket that does are counted one by one.
	var buckets [itemBuckets]int
	for i := range t.entries {
		buckets[bucketOf(t.entries[i].ID)] += t.entries[i].Size()
	}
	changes, presence := map[uuid.UUID]int{}, map[uuid.UUID]int{}
	for i := len(t.entries) - 1; i >= 0; i-- {
		e, newer := t.entries[i], presence
		if e.Kind == Changed {
			newer = changes
		}
		switch {
		case t.dropped[i] || buckets[bucketOf(e.ID)] < share:
		case newer[e.ID] >= share:
			t.drop(i)
		default:
			newer[e.ID] += e.Size()
		}
	}
}

var bucketSeed = maphash.MakeSeed()

func bucketOf(id uuid.UUID) uint64 { return maphash.Bytes(bucketSeed, id[:]) % itemBuckets }

// levelGroups fills room with the entries that are least deep in their groups, and among equals the newest.
func (t *thinning) levelGroups(room int) {
	newer, depths := map[group]int{}, make([]int32, len(t.entries))
	sizes := make([]int, t.size/depthStep+1) // by depth
	for i := len(t.entries) - 1; i >= 0; i-- {
		if e := t.entries[i]; !t.dropped[i] {
			g := groupOf(e)
			above := newer[g]
			depths[i], newer[g] = int32(above/depthStep), above+e.Size()
			sizes[depths[i]] += e.Size()
		}
	}
	var last int32
	for ; int(last) < len(sizes) && sizes[last] <= room; last++ {
		room -= sizes[last]
	}
	for i := len(t.entries) - 1; i >= 0; i-- {
		if t.dropped[i] || depths[i] < last {
			continue
		}
		if depths[i] == last {
			room -= t.entries[i].Size()
		}
		if depths[i] > last || room < 0 {
			t.drop(i)
		}
	}
}
