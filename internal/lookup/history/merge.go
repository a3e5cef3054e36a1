package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

// A Report is an entry, and the index of the registrar that gave it.
type Report struct {
	Entry
	Source int
}

// InDoubt reports whether the entry may be only one registrar's view. One that starts late
// sees items arrive, and one that is cut off sees them expire, while others hold them all along.
func (e *Entry) InDoubt() bool {
	return e.Kind == Added || e.Kind == Removed && e.Reason != catalog.Cancelled
}

// weight says how much a departure tells of why the item went.
func (e *Entry) weight() int {
	switch {
	case e.Reason == catalog.Lost || strings.HasPrefix(e.Detail, catalog.DetailWhileDown):
		return 0
	case e.Reason != catalog.Cancelled:
		return 1
	case e.Detail == catalog.DetailElsewhere || strings.HasPrefix(e.Detail, catalog.DetailClosed):
		return 2
	}
	return 3
}

func byTime(a, b Report) int { return cmp.Compare(a.Time, b.Time) }

// An incarnation is one run of one item's holder.
type incarnation struct {
	id             uuid.UUID
	counter, nonce uint64
}

// Merge puts the reports of several registrars in order of time, with each event once.
func Merge(reports []Report) (merged []Report) {
	slices.SortStableFunc(reports, byTime)
	ofRun, ofItem := map[incarnation]int{}, map[uuid.UUID]int{} // the last report of each, in merged
	for _, r := range reports {
		if r.Record == "" {
			merged = append(merged, r)
			continue
		}
		run := incarnation{r.ID, r.Stamp.Counter, r.Stamp.Nonce}
		i, seen := ofRun[run]
		j, itemSeen := ofItem[r.ID]
		switch {
		case seen && merged[i].Kind == Removed && r.Kind == Removed:
			if r.weight() > merged[i].weight() {
				merged[i].Reason, merged[i].Detail = r.Reason, r.Detail
			}
			continue
		case seen && i != j, !seen && itemSeen && r.weight() == 0 && r.Kind == Removed && r.Stamp.Compare(merged[j].Stamp) < 0:
			continue // late news of a run that another has followed
		case seen && !r.follows(&merged[i]):
			continue
		case seen && r.Kind == Added && merged[i].Kind != Removed:
			r.Kind, r.Before = Changed, merged[i].Record
		}
		ofRun[run], ofItem[r.ID] = len(merged), len(merged)
		merged = append(merged, r)
	}
	return merged
}

// follows reports whether r is news after last, which is of the same incarnation.
func (r *Report) follows(last *Report) bool {
	if last.Kind != Removed {
		return r.Kind == Removed || r.Stamp.Version > last.Stamp.Version
	}
	return r.Kind == Added && (r.Source == last.Source || last.Reason != catalog.Cancelled && r.Time > last.Time+slack)
}

// LastDepartures keeps, of departures from several registrars, the one that best tells how each item went.
func LastDepartures(reports []Report) (last []Report) {
	places := map[uuid.UUID]int{}
	for _, r := range reports {
		i, seen := places[r.ID]
		if !seen {
			places[r.ID], last = len(last), append(last, r)
			continue
		}
		order := r.Stamp.Compare(last[i].Stamp)
		if r.Stamp.SameIncarnation(last[i].Stamp) {
			order = cmp.Or(cmp.Compare(r.weight(), last[i].weight()), byTime(r, last[i]))
		}
		if order > 0 {
			last[i] = r
		}
	}
	slices.SortStableFunc(last, byTime)
	return last
}
