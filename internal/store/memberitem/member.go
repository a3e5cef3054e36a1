// Package memberitem describes the item that each member of a store registers
// in lookup. The item's ID is the member's, its name is the store's, and it
// offers the store's methods.
package memberitem

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/tuple"
)

const (
	// Type is the item's service type.
	Type = "djinn.store"
	// SpareType is the type of a server that keeps no store, and could join one.
	// Its Member has no Epoch, and its Store is the one that it last knew.
	SpareType = "djinn.spare"
	// DefaultName is the name of a store that was given none.
	DefaultName = "default"

	attributeType = "Store"
)

// A Member is what one member says of itself and its store.
type Member struct {
	Name  string
	Store uuid.UUID
	Epoch uint64
	// ID is the member's, and its item's.
	ID uuid.UUID
	// Host is the name of the member's machine.
	Host string
	// Leader is a hint: a member that was cut off may still seem to claim it.
	// The claim with the highest Term is the latest.
	Leader bool
	Term   uint64
	// Provisional says that the store was never written, and may yet give way
	// to another of its name.
	Provisional bool
	// Problem says why a spare cannot become a member, or start the one that it has.
	Problem string
}

// Attribute returns m as the item's attribute tuple.
func (m Member) Attribute() tuple.Tuple {
	fields := tuple.Fields{
		"name":        m.Name,
		"store":       m.Store.String(),
		"epoch":       int64(m.Epoch),
		"member":      m.ID.String(),
		"host":        strings.ToValidUTF8(m.Host, "?"),
		"leader":      m.Leader,
		"term":        int64(m.Term),
		"provisional": m.Provisional,
	}
	if m.Problem != "" {
		fields["problem"] = strings.ToValidUTF8(m.Problem, "?")
	}
	return tuple.Must(attributeType, fields)
}

// Replace puts m in place of the Member among an item's attributes.
func (m Member) Replace(attributes []tuple.Tuple) []tuple.Tuple {
	return append(slices.DeleteFunc(attributes, isMember), m.Attribute())
}

func isMember(t tuple.Tuple) bool { return t.Type() == attributeType }

// Parse finds the Member among an item's attributes.
func Parse(attributes []tuple.Tuple) (Member, bool) {
	i := slices.IndexFunc(attributes, isMember)
	if i < 0 {
		return Member{}, false
	}
	type Store struct {
		Name, Host, Problem string
		Store, Member       uuid.UUID
		Epoch, Term         uint64
		Leader, Provisional bool
	}
	s, err := tuple.As[Store](attributes[i])
	return Member{
		Name: s.Name, Store: s.Store, Epoch: s.Epoch, ID: s.Member, Host: s.Host,
		Leader: s.Leader, Term: s.Term, Provisional: s.Provisional, Problem: s.Problem,
	}, err == nil
}

// Is reports whether m's store is the one that a user means by a name or an ID.
func (m Member) Is(nameOrID string) bool {
	id, err := uuid.Parse(nameOrID)
	return m.Name == nameOrID || err == nil && id == m.Store
}
