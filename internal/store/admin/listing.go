package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// Members is [memberitem.Choose] that refuses a name with a rival, and leaves out earlier epochs.
func Members(listings []memberitem.Listing, store string) ([]memberitem.Listing, error) {
	members, rival := memberitem.Choose(memberitem.Current(listings), store)
	if rival != nil {
		return nil, fault.Invalidf("%s; %s; until then, name one by its ID with --store",
			memberitem.Conflict(members[0].Member, rival.Member), memberitem.ConflictRemedy(members[0].Member, rival.Member))
	}
	return members, nil
}

// Call calls a method of one member or spare.
func Call[R any](ctx context.Context, lookups *lookup.Client, l memberitem.Listing, method string, arg any) (R, error) {
	route, err := lookups.Route(ctx, l.Item)
	if err != nil {
		var none R
		return none, err
	}
	return remote.Call[R](ctx, route, method, arg)
}

// Pick finds the one server that a user means by a host name, an address, or
// the start of an ID.
func Pick(servers []Member, word string) (Member, error) {
	if word == "" { // It would match a member whose host is not known.
		return Member{}, fault.Invalidf("the server's name is empty; there are: %s", describe(servers))
	}
	var found []Member
	for _, m := range servers {
		if m.is(word) {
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

func (m Member) is(word string) bool {
	return strings.EqualFold(m.Host, word) || m.Addr == word || strings.HasPrefix(m.Addr, word+":") ||
		len(word) >= 4 && strings.HasPrefix(m.ID.String(), strings.ToLower(word))
}

func describe(servers []Member) string {
	var names []string
	for _, m := range servers {
		names = append(names, fmt.Sprintf("%s (%s, %s)", m.Host, m.Addr, m.ID))
	}
	return strings.Join(names, ", ")
}
