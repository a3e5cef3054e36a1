package merge

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

var theID = uuid.UUID{1}

// rig is a view of one item from two sources, a and b, that are synced and warm.
type rig struct {
	View
	a, b *Source
	now  time.Duration
	log  []string
}

func stamp(counter, version uint64) catalog.Stamp {
	return catalog.Stamp{Counter: counter, Version: version}
}

func (r *rig) put(s *Source, counter, version uint64) {
	item := catalog.Item{ID: theID, Name: fmt.Sprintf("%d.%d", counter, version)}
	r.Put(s, &State{Record: catalog.Record{Item: item, Stamp: stamp(counter, version)}}, r.now)
}

func (r *rig) pass(d time.Duration) {
	if r.now += d; r.Next() <= r.now {
		r.Tick(r.now)
	}
}

func TestRules(t *testing.T) {
	for name, c := range map[string]struct {
		script func(r *rig)
		want   []string
	}{
		"a lagging source causes no flap": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.put(r.a, 1, 1)
			r.put(r.b, 1, 0)
			r.Remove(r.a, theID, stamp(1, 1), Cause{Reason: catalog.Expired}, r.now)
			r.put(r.b, 1, 1)
		}, []string{"1.0", "1.1"}},
		"it goes when the last source loses it": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.put(r.b, 1, 0)
			r.Remove(r.a, theID, stamp(1, 0), Cause{Reason: catalog.Expired}, r.now)
			r.log = append(r.log, "then")
			r.Remove(r.b, theID, stamp(1, 0), Cause{Reason: catalog.Expired}, r.now)
			r.put(r.a, 1, 0)
		}, []string{"1.0", "then", "expired", "1.0"}},
		"the echo of a cancelled item is ignored": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.Remove(r.a, theID, stamp(1, 0), Cause{Reason: catalog.Cancelled}, r.now)
			r.put(r.b, 1, 0)
			r.Remove(r.b, theID, stamp(1, 0), Cause{Reason: catalog.Cancelled}, r.now)
			r.put(r.a, 2, 0)
		}, []string{"1.0", "cancelled", "2.0"}},
		"a later state that does not match outweighs an earlier one": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.put(r.b, 1, 0)
			r.Remove(r.a, theID, stamp(1, 1), Cause{Reason: catalog.Unmatched}, r.now)
		}, []string{"1.0", "unmatched"}},
		"a lost source does not delay a removal": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.put(r.b, 1, 0)
			r.Disconnect(r.a, r.now)
			r.Remove(r.b, theID, stamp(1, 0), Cause{Reason: catalog.Expired}, r.now)
		}, []string{"1.0", "expired"}},
		"a source that turns out to be lost delays an expiry no further": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.put(r.b, 1, 0)
			r.Remove(r.b, theID, stamp(1, 0), Cause{Reason: catalog.Expired}, r.now)
			r.pass(5 * time.Second)
			r.Disconnect(r.a, r.now)
		}, []string{"1.0", "expired"}},
		"a silent source does not delay a cancellation": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.put(r.b, 1, 0)
			r.Remove(r.b, theID, stamp(1, 0), Cause{Reason: catalog.Cancelled}, r.now)
		}, []string{"1.0", "cancelled"}},
		"what only a lost source held goes after a while": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.Disconnect(r.a, r.now)
			r.pass(catalog.WarmUp - 1)
			r.log = append(r.log, "then")
			r.pass(1)
		}, []string{"1.0", "then", "lost"}},
		"with no source in reach the view stays": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.Disconnect(r.a, r.now)
			r.Disconnect(r.b, r.now)
			r.pass(time.Hour)
		}, []string{"1.0"}},
		"a warming source removes nothing": {func(r *rig) {
			r.put(r.a, 1, 0)
			r.Reset(r.a)
			r.Synced(r.a, catalog.Cursor{}, true, r.now)
			r.log = append(r.log, "then")
			r.Synced(r.a, catalog.Cursor{}, false, r.now)
		}, []string{"1.0", "then", "lost"}},
		"an older incarnation shows once the newer has gone": {func(r *rig) {
			r.put(r.a, 9, 0)
			r.put(r.b, 1, 0)
			r.Remove(r.a, theID, stamp(9, 0), Cause{Reason: catalog.Expired}, r.now)
		}, []string{"9.0", "1.0"}},
	} {
		r := new(rig)
		r.OnChange = func(c Change) {
			if c.After == nil {
				r.log = append(r.log, string(c.Reason))
			} else {
				r.log = append(r.log, c.After.Name)
			}
		}
		r.a, r.b = r.Connect(uuid.UUID{'a'}), r.Connect(uuid.UUID{'b'})
		r.Synced(r.a, catalog.Cursor{}, false, 0)
		r.Synced(r.b, catalog.Cursor{}, false, 0)
		if c.script(r); !slices.Equal(r.log, c.want) {
			t.Errorf("%s: got %q, want %q", name, r.log, c.want)
		}
	}
}
