package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// A Listing is a member, or a spare, as lookup shows it.
type Listing struct {
	memberitem.Member
	Item lookup.Item
}

// Listings reads items, and sorts them so that the likeliest leader of the
// likeliest store is first: established, then lowest ID, then latest claim.
func Listings(items []lookup.Item) []Listing {
	var listings []Listing
	for _, item := range items {
		if member, ok := memberitem.Parse(item.Attributes); ok {
			listings = append(listings, Listing{member, item})
		}
	}
	slices.SortFunc(listings, func(a, b Listing) int {
		return cmp.Or(
			strings.Compare(a.Name, b.Name), trueFirst(!a.Provisional, !b.Provisional), slices.Compare(a.Store[:], b.Store[:]),
			cmp.Compare(b.Epoch, a.Epoch), trueFirst(a.Leader, b.Leader), cmp.Compare(b.Term, a.Term), slices.Compare(a.ID[:], b.ID[:]))
	})
	return listings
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

// Choose returns those of the sorted listings that belong to the store which a
// name or an ID means. Between two established stores it does not choose.
func Choose(listings []Listing, store string) ([]Listing, error) {
	var chosen []Listing
	for _, l := range listings {
		switch {
		case !l.Is(store):
		case len(chosen) == 0 || l.Store == chosen[0].Store:
			chosen = append(chosen, l)
		case !l.Provisional:
			return nil, fault.Invalidf("%s; name one by its ID with --store", Conflict(chosen[0].Member, l.Member))
		}
	}
	return chosen, nil
}

// Conflict describes two stores that share a name.
func Conflict(a, b memberitem.Member) string {
	return fmt.Sprintf("two stores are called %q: %s on %s and %s on %s", a.Name, a.Store, a.Host, b.Store, b.Host)
}

// Addr is the address to show for l.
func (l Listing) Addr() string {
	if addrs := l.Item.Addrs(lookup.ProtocolDjinn); len(addrs) > 0 {
		return addrs[0]
	}
	return ""
}

// Call calls a method of one member or spare.
func Call[R any](ctx context.Context, client *lookup.Client, l Listing, method string, arg any) (R, error) {
	route, err := client.Route(ctx, l.Item)
	if err != nil {
		var none R
		return none, err
	}
	return remote.Call[R](ctx, route, method, arg)
}

// pick finds the one server that a user means by a host name, an address, or
// the start of an ID.
func pick(servers []Member, word string) (Member, error) {
	if word == "" { // It would match a member whose host is not known.
		return Member{}, fault.Invalidf("the server's name is empty; there are: %s", describe(servers))
	}
	var found []Member
	for _, m := range servers {
		if strings.EqualFold(m.Host, word) || m.Addr == word || strings.HasPrefix(m.Addr, word+":") ||
			len(word) >= 4 && strings.HasPrefix(m.ID.String(), strings.ToLower(word)) {
			found = append(found, m)
		}
	}
	switch len(found) {
	case 1:
		return found[0], nil
	case 0:
		return Member{}, fault.Errorf(lookup.ErrNoMatch, "no server is called %q; there are: %s", word, describe(servers))
	}
	return Member{}, fault.Errorf(lookup.ErrAmbiguous, "%q means several servers; give an address or an ID: %s", word, describe(found))
}

func describe(servers []Member) string {
	var names []string
	for _, m := range servers {
		names = append(names, fmt.Sprintf("%s (%s, %s)", m.Host, m.Addr, m.ID))
	}
	return strings.Join(names, ", ")
}
