package client

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/memberitem"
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

// choose returns the members of the store that a name or an ID means, the likeliest
// leader first. A store in use stays the choice. It never guesses between two.
func choose(all []memberitem.Listing, nameOrID string, inUse uuid.UUID) ([]memberitem.Listing, error) {
	all = memberitem.Current(all)
	members, rival := memberitem.Choose(all, nameOrID)
	if len(members) == 0 {
		return nil, errNoStore("no store called %q is registered%s", nameOrID, otherNames(all))
	}
	likeliest := members[0]
	if inUse != uuid.Nil {
		members = slices.DeleteFunc(slices.Clone(all), func(m memberitem.Listing) bool { return m.Store != inUse || !m.Is(nameOrID) })
	} else if rival != nil {
		return nil, fault.Errorf(ErrTwoStores, "two stores are called %q: %s and %s; %s; until then, choose one by its ID with --store or DJINN_STORE",
			nameOrID, describe(likeliest), describe(*rival), memberitem.ConflictRemedy(likeliest.Member, rival.Member))
	}
	if len(members) == 0 {
		return nil, errNoStore("store %s, which this program was using as %q, is gone; restart the program to use %s instead",
			inUse, nameOrID, describe(likeliest))
	}
	// A store in memory that has restarted is provisional, and still later than its old item.
	slices.SortFunc(members, memberitem.LeaderFirst)
	return members, nil
}

func describe(m memberitem.Listing) string {
	if m.Addr() == "" {
		return m.Store.String()
	}
	return fmt.Sprintf("%s at %s", m.Store, m.Addr())
}

func otherNames(all []memberitem.Listing) string {
	var names []string
	for _, m := range all {
		names = append(names, fmt.Sprintf("%q", m.Name))
	}
	if slices.Sort(names); len(names) == 0 {
		return ""
	}
	return " (there is " + strings.Join(slices.Compact(names), ", ") + ")"
}
