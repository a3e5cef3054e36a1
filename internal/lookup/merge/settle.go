package merge

import (
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/lease"
)

// A patience says when an item's current state stays, for echoTime, though sources
// hold only earlier ones: a source that lags behind will catch up.
type patience int

const (
	waitForNone    patience = iota
	waitForSameRun          // if the best that is held is of the same incarnation
	waitForAny
)

// settle works out an item's state from its holdings, and when to do so again.
func (v *View) settle(id uuid.UUID, cause Cause, wait patience, now time.Duration) {
	it := v.items[id]
	best, review := it.best(now)
	ahead := best != nil && it.current != nil && it.current.Stamp.Compare(best.Stamp) > 0 &&
		(wait == waitForAny || wait == waitForSameRun && best.Stamp.SameIncarnation(it.current.Stamp))
	if ahead && it.aheadUntil == 0 {
		it.aheadUntil = now + echoTime
	}
	if ahead && now < it.aheadUntil {
		review = min(review, it.aheadUntil)
	} else {
		it.current, it.aheadUntil = best, 0
	}
	if review == lease.Forever {
		v.reviews.Remove(id)
	} else {
		v.reviews.Grant(id, struct{}{}, review-now, now)
	}
	if len(it.holdings) == 0 {
		delete(v.items, id)
	}
	v.show(id, cause, now)
}

// best returns the foremost state among the holdings that count, and when another may start to.
func (it *item) best(now time.Duration) (best *State, review time.Duration) {
	review = lease.Forever
	for i := range it.holdings {
		h := &it.holdings[i]
		if now < h.outweighedUntil {
			review = min(review, h.outweighedUntil)
			continue
		}
		if h.outweighedUntil != 0 && (h.doubtful() || !h.source.synced) {
			continue // until Synced
		}
		if h.outweighedUntil = 0; best == nil || h.state.Precedence(&best.Record) > 0 {
			best = h.state
		}
	}
	return best, review
}

// show makes the table agree with an item's current state, and reports the difference.
func (v *View) show(id uuid.UUID, cause Cause, now time.Duration) {
	var after *State
	if current := v.Current(id); current != nil && !current.Hidden {
		if stamp, _, ok := v.discarded.Get(id, now); !ok || stamp != current.Stamp {
			after = current
		}
	}
	before, _ := v.shown.Get(id)
	switch {
	case before == after:
	case after == nil:
		v.shown.Remove(id)
		v.OnChange(Change{Before: before, Cause: cause})
	default:
		v.shown.Put(after)
		if before == nil || !before.Equal(&after.Item) {
			v.OnChange(Change{Before: before, After: after})
		}
	}
}
