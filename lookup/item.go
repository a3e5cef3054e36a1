// Package lookup registers services and finds them.
//
// A service is described by an [Item] and selected by a [Template]. A [Client]
// keeps its items at every registrar in reach and merges their answers, so
// registrars may come and go unnoticed. Most programs get one as part of a
// djinn.Node. A [Proxy] talks to a single registrar, and does none of that.
package lookup

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/tuple"
)

// Errors, to be tested with [errors.Is].
var (
	// ErrNoMatch means that registrars answered, and hold no such item.
	ErrNoMatch = catalog.ErrNoMatch
	// ErrNoRegistrar means that nobody could be asked. Its text says what was tried.
	ErrNoRegistrar = discovery.ErrNoRegistrar
	// ErrSuperseded ends a registration whose ID a newer holder has taken over.
	ErrSuperseded = catalog.ErrSuperseded
)

const (
	// MaxItemSize bounds an encoded item, in bytes.
	MaxItemSize = catalog.MaxItemSize
	// ProtocolDjinn marks the endpoints at which an item's methods are called.
	ProtocolDjinn = "djinn"
)

// An Item describes one service.
type Item struct {
	ID uuid.UUID `json:"id"`
	// Types has at least one name made of letters, digits, "_", "-" and ".". The
	// type "printer/laser" is also a "printer". Djinn's own start with "djinn.".
	Types []string `json:"types"`
	// Name is for people, and need not be unique.
	Name string `json:"name"`
	// Endpoints come back from lookups with the best for this host first.
	Endpoints  []Endpoint    `json:"endpoints"`
	Attributes []tuple.Tuple `json:"attributes"`
}

// An Endpoint is one way to reach a service. It has two strings: Protocol, such
// as "tcp", "http" or [ProtocolDjinn], and Addr, which is "host:port".
type Endpoint = catalog.Endpoint

// Validate reports why no registrar would accept the item.
func (it Item) Validate() error {
	_, err := (&catalog.Record{Item: catalog.Item(it)}).Encode()
	return err
}

// Is reports whether the item is of a service type, or of a subtype of it.
func (it Item) Is(serviceType string) bool { return (*catalog.Item)(&it).Is(serviceType) }

// Attribute returns the item's first tuple of a type.
func (it Item) Attribute(tupleType string) (tuple.Tuple, bool) {
	for _, t := range it.Attributes {
		if t.Is(tupleType) {
			return t, true
		}
	}
	return tuple.Tuple{}, false
}

// Attribute returns the item's first tuple that can be read as a T.
func Attribute[T any](it Item) (T, bool) {
	for _, t := range it.Attributes {
		if value, err := tuple.As[T](t); err == nil {
			return value, true
		}
	}
	var zero T
	return zero, false
}

// Field returns the first value of a field named as in a condition: "ppm" in
// any tuple, or "Location.room".
func (it Item) Field(path string) (tuple.Value, bool) {
	tupleType, field := splitPath(path)
	for _, t := range it.Attributes {
		if value, ok := t.Get(field); ok && t.Is(tupleType) {
			return value, true
		}
	}
	return tuple.Value{}, false
}

func splitPath(path string) (tupleType, field string) {
	if tupleType, field, ok := strings.Cut(path, "."); ok {
		return tupleType, field
	}
	return "", path
}

// Addrs returns the addresses of the endpoints that speak protocol. With "", it
// returns those of every protocol but [ProtocolDjinn], or else those of that one.
func (it Item) Addrs(protocol string) []string {
	var addrs []string
	for _, e := range it.Endpoints {
		if (e.Protocol == protocol || protocol == "" && e.Protocol != ProtocolDjinn) && !slices.Contains(addrs, e.Addr) {
			addrs = append(addrs, e.Addr)
		}
	}
	if addrs == nil && protocol == "" {
		return it.Addrs(ProtocolDjinn)
	}
	return addrs
}

// MarshalJSON writes empty lists as [], never as null.
func (it Item) MarshalJSON() ([]byte, error) {
	type plain Item
	it.Types, it.Endpoints, it.Attributes = orEmpty(it.Types), orEmpty(it.Endpoints), orEmpty(it.Attributes)
	return json.Marshal(plain(it))
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func byName(a, b *catalog.Item) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return slices.Compare(a.ID[:], b.ID[:])
}
