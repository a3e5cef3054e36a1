package client

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

var (
	// ErrNoStore means that the store is out of reach, or has no leader.
	ErrNoStore = fault.New("no-store", "no store in reach")
	// ErrTwoStores means that a name belongs to more than one established store.
	ErrTwoStores = fault.New("two-stores", "two stores have one name")
)

// errNoStore also says that nothing ran.
func errNoStore(format string, args ...any) error {
	return fault.Errorf(ErrNoStore, "%w", fault.Errorf(remote.ErrUnreachable, format, args...))
}

type member struct {
	memberitem.Member
	item lookup.Item
}

func parseMembers(cache *lookup.Cache) (members []member) {
	for _, item := range cache.Lookup(lookup.Template{}) {
		if m, ok := memberitem.Parse(item.Attributes); ok {
			members = append(members, member{m, item})
		}
	}
	return members
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// choose returns the members of the store that a name or an ID means, the likeliest
// leader first. A store in use stays the choice. It never guesses between two.
func choose(all []member, nameOrID string, inUse uuid.UUID) ([]member, error) {
	named := slices.DeleteFunc(slices.Clone(all), func(m member) bool { return !m.Is(nameOrID) })
	slices.SortFunc(named, func(a, b member) int {
		return cmp.Or(falseFirst(a.Provisional, b.Provisional), slices.Compare(a.Store[:], b.Store[:]))
	})
	if len(named) == 0 {
		return nil, errNoStore("no store called %q is registered%s", nameOrID, otherNames(all))
	}
	chosen := cmp.Or(inUse, named[0].Store)
	rival := slices.IndexFunc(named, func(m member) bool { return m.Store != chosen && !m.Provisional })
	if inUse == uuid.Nil && rival >= 0 {
		return nil, fault.Errorf(ErrTwoStores, "two stores are called %q: %s and %s; stop one, or choose by its ID with --store or DJINN_STORE",
			nameOrID, named[0].describe(), named[rival].describe())
	}
	other := named[0]
	named = slices.DeleteFunc(named, func(m member) bool { return m.Store != chosen })
	if len(named) == 0 {
		return nil, errNoStore("store %s, which this program was using as %q, is gone; restart the program to use %s instead",
			chosen, nameOrID, other.describe())
	}
	slices.SortStableFunc(named, func(a, b member) int {
		return cmp.Or(cmp.Compare(b.Epoch, a.Epoch), falseFirst(b.Leader, a.Leader), cmp.Compare(b.Term, a.Term))
	})
	return named, nil
}

func (m member) describe() string {
	if addrs := m.item.Addrs(lookup.ProtocolDjinn); len(addrs) > 0 {
		return fmt.Sprintf("%s at %s", m.Store, addrs[0])
	}
	return m.Store.String()
}

func otherNames(all []member) string {
	var names []string
	for _, m := range all {
		names = append(names, fmt.Sprintf("%q", m.Name))
	}
	if slices.Sort(names); len(names) == 0 {
		return ""
	}
	return " (there is " + strings.Join(slices.Compact(names), ", ") + ")"
}
