package memberitem

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/djinn/djinn/lookup"
)

// A Listing is a member, or a spare, as lookup shows it.
type Listing struct {
	Member
	Item lookup.Item
}

// Listings reads items, and sorts them so that the likeliest leader of the
// likeliest store is first: established, then lowest ID, then latest claim.
func Listings(items []lookup.Item) []Listing {
	var listings []Listing
	for _, item := range items {
		if member, ok := Parse(item.Attributes); ok {
			listings = append(listings, Listing{member, item})
		}
	}
	slices.SortFunc(listings, func(a, b Listing) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), trueFirst(!a.Provisional, !b.Provisional),
			slices.Compare(a.Store[:], b.Store[:]), LeaderFirst(a, b))
	})
	return listings
}

// LeaderFirst orders the members of one store by their claims to lead it, the latest first.
func LeaderFirst(a, b Listing) int {
	return cmp.Or(cmp.Compare(b.Epoch, a.Epoch), trueFirst(a.Leader, b.Leader), cmp.Compare(b.Term, a.Term), slices.Compare(a.ID[:], b.ID[:]))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// Choose returns those of the sorted listings that belong to the store which a name
// or an ID means. If that could as well be another established store, rival is a
// member of it, and the caller must not guess.
func Choose(listings []Listing, nameOrID string) (chosen []Listing, rival *Listing) {
	for _, l := range listings {
		switch {
		case !l.Is(nameOrID):
		case len(chosen) == 0 || l.Store == chosen[0].Store:
			chosen = append(chosen, l)
		case !l.Provisional:
			return chosen, &l
		}
	}
	return chosen, nil
}

// Conflict describes two stores that share a name.
func Conflict(a, b Member) string {
	return fmt.Sprintf("two stores are called %q: %s on %s and %s on %s", a.Name, a.Store, a.Host, b.Store, b.Host)
}

// Addr is the address to show for l.
func (l Listing) Addr() string {
	if addrs := l.Item.Addrs(lookup.ProtocolDjinn); len(addrs) > 0 {
		return addrs[0]
	}
	return ""
}
