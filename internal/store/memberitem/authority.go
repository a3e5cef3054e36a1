package memberitem

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/uuid"
)

// Supersedes reports whether m is in a later epoch of other's store. A
// provisional store supersedes nothing, since it may yet give way.
func (m Member) Supersedes(other Member) bool {
	return m.Store == other.Store && m.Epoch > other.Epoch && !m.Provisional
}

// OlderThan reports whether m's store keeps a lock that other's has granted too.
func (m Member) OlderThan(other Member) bool {
	return cmp.Or(cmp.Compare(m.Epoch, other.Epoch), slices.Compare(m.Store[:], other.Store[:])) < 0
}

// Current returns listings without the members of superseded epochs.
func Current(listings []Listing) []Listing {
	return slices.DeleteFunc(slices.Clone(listings), func(l Listing) bool {
		return slices.ContainsFunc(listings, func(later Listing) bool { return later.Supersedes(l.Member) })
	})
}

// Rivals returns the likeliest leader of each other established store of own's
// name, the oldest store first. The listings must be sorted.
func Rivals(listings []Listing, own Member) []Listing {
	rivals := slices.DeleteFunc(Current(listings), func(l Listing) bool {
		return l.Name != own.Name || l.Store == own.Store || l.Provisional
	})
	rivals = slices.CompactFunc(rivals, func(a, b Listing) bool { return a.Store == b.Store })
	slices.SortStableFunc(rivals, func(a, b Listing) int { return cmp.Compare(a.Epoch, b.Epoch) })
	return rivals
}

// StoreFlag returns what a command needs to mean the store of that name.
func StoreFlag(name string) string {
	if name == DefaultName {
		return ""
	}
	return " --store " + name
}

// RetireCommand returns the command that retires a store, or a member's data, and moves its tuples.
func RetireCommand(name string, id uuid.UUID) string {
	return fmt.Sprintf("'djinn cluster retire %s --move%s'", id.String()[:8], StoreFlag(name))
}

// ConflictRemedy says how to settle two stores that share a name.
func ConflictRemedy(a, b Member) string {
	if b.OlderThan(a) {
		b = a
	}
	return fmt.Sprintf("%s retires the younger one, on %s, and moves its tuples to the other", RetireCommand(b.Name, b.Store), b.Host)
}
