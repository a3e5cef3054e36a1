package bonjour

import (
	"cmp"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/lookup"
)

// A view is the items of one type at one moment.
type view struct {
	template lookup.Template
	items    map[uuid.UUID]lookup.Item
	// names gives the ID that follows from an instance's name, for each item that was browsed.
	names map[uuid.UUID]uuid.UUID
	// goodbyes says, by that ID, which instances were withdrawn since the view before.
	goodbyes map[uuid.UUID]bool
	settled  bool
}

// fill replaces the items. An export keeps the ID of its item, so that the two count as one.
func (v *view) fill(found map[uuid.UUID]dnssd.Instance, registered []lookup.Item, local []network.Interface) {
	v.items, v.names = map[uuid.UUID]lookup.Item{}, map[uuid.UUID]uuid.UUID{}
	for name, in := range found {
		item := itemOf(in, uuid.Nil)
		item.Endpoints = ranked(item, local)
		if id, ok := exportedID(in); ok {
			item.ID = id
		}
		// Of two that claim one ID, the same one must win each time.
		if rival, taken := v.names[item.ID]; item.Validate() == nil && (!taken || slices.Compare(name[:], rival[:]) < 0) {
			v.items[item.ID], v.names[item.ID] = item, name
		}
	}
	for _, item := range registered {
		v.items[item.ID] = item
		delete(v.names, item.ID)
	}
}

// ranked puts first the endpoints of an instance that this host reaches best.
func ranked(item lookup.Item, local []network.Interface) (endpoints []lookup.Endpoint) {
	for _, addr := range network.Rank(item.Addrs(""), local) {
		endpoints = append(endpoints, lookup.Endpoint{Protocol: item.Endpoints[0].Protocol, Addr: addr})
	}
	return endpoints
}

func (v view) matching() []lookup.Item {
	items := slices.DeleteFunc(slices.Collect(maps.Values(v.items)), func(item lookup.Item) bool { return !v.template.Matches(item) })
	slices.SortFunc(items, func(a, b lookup.Item) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.ID[:], b.ID[:]))
	})
	return items
}

// since lists the events that lead from an earlier view to v.
func (v view) since(earlier view) (events []lookup.Event) {
	for _, was := range earlier.matching() {
		item, present := v.items[was.ID]
		if present && v.template.Matches(item) {
			continue
		}
		reason := lookup.Lost
		switch name, browsed := earlier.names[was.ID]; {
		case present:
			reason = lookup.Unmatched
		case browsed && v.goodbyes[name]:
			reason = lookup.Cancelled
		case browsed:
			reason = lookup.Expired
		}
		events = append(events, lookup.Event{Kind: lookup.Removed, ID: was.ID, Item: was, Reason: reason})
	}
	for _, item := range v.matching() {
		switch was, known := earlier.items[item.ID]; {
		case !known || !v.template.Matches(was):
			events = append(events, lookup.Event{Kind: lookup.Added, ID: item.ID, Item: item})
		case !(*catalog.Item)(&was).Equal((*catalog.Item)(&item)):
			events = append(events, lookup.Event{Kind: lookup.Changed, ID: item.ID, Item: item, Previous: was})
		}
	}
	if v.settled && !earlier.settled {
		events = append(events, lookup.Event{Kind: lookup.Synced})
	}
	return events
}
