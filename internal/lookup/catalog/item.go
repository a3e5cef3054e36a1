// Package catalog holds what a registrar and its clients share: records of
// items, queries on them, the indexed table, and the messages on the wire. It
// does no I/O.
package catalog

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/tuple"
)

const (
	// MaxItemSize bounds an encoded record, in bytes.
	MaxItemSize = 64 << 10

	maxNameSize  = 255
	maxTypes     = 64
	maxEndpoints = 256
	// maxAttributes keeps the search for duplicates cheap.
	maxAttributes = 1024
)

// Item has the fields of lookup.Item, so that each converts to the other.
type Item struct {
	ID         uuid.UUID
	Types      []string
	Name       string
	Endpoints  []Endpoint
	Attributes []tuple.Tuple
}

// An Endpoint is one way to reach a service.
type Endpoint struct {
	Protocol string `json:"protocol"`
	Addr     string `json:"addr"`
}

// Validate reports the first reason why no registrar would accept it.
func (it *Item) Validate() error {
	switch {
	case len(it.Types) == 0:
		return fault.Invalidf("an item needs at least one service type")
	case len(it.Types) > maxTypes:
		return fault.Limit("service types", len(it.Types), maxTypes)
	case len(it.Endpoints) > maxEndpoints:
		return fault.Limit("endpoints", len(it.Endpoints), maxEndpoints)
	case len(it.Attributes) > maxAttributes:
		return fault.Limit("attribute tuples", len(it.Attributes), maxAttributes)
	case len(it.Name) > maxNameSize:
		return fault.Limit("item name size", len(it.Name), maxNameSize)
	case !utf8.ValidString(it.Name):
		return fault.Invalidf("the name %q is not UTF-8", it.Name)
	}
	for _, name := range it.Types {
		if err := CheckType(name); err != nil {
			return err
		}
	}
	for _, endpoint := range it.Endpoints {
		if err := endpoint.validate(); err != nil {
			return err
		}
	}
	for i, attribute := range it.Attributes {
		if err := attribute.Err(); err != nil {
			return fmt.Errorf("attribute %d: %w", i+1, err)
		}
		if attribute.IsZero() {
			return fault.Invalidf("attribute %d is no tuple", i+1)
		}
	}
	return nil
}

// CheckType reports why name is no service type.
func CheckType(name string) error {
	if len(name) > maxNameSize {
		return fault.Limit("service type size", len(name), maxNameSize)
	}
	for part := range strings.SplitSeq(name, "/") {
		if !isWord(part, "_-.") {
			return fault.Invalidf(`bad service type %q: use letters, digits, "_", "-" and ".", with "/" before a subtype`, name)
		}
	}
	return nil
}

func isWord(s, punctuation string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune(punctuation, r)
	})
}

func (e Endpoint) validate() error {
	if len(e.Protocol) > maxNameSize || !isWord(e.Protocol, "_-.+") {
		return fault.Invalidf(`bad endpoint protocol %.64q: want a word such as "tcp"`, e.Protocol)
	}
	host, port, err := net.SplitHostPort(e.Addr)
	if err != nil || len(host) > maxNameSize || !isWord(host, "_-.:%") {
		return fault.Invalidf("bad endpoint address %.64q: want HOST:PORT", e.Addr)
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fault.Invalidf("bad endpoint address %.64q: the port must be 1 to 65535", e.Addr)
	}
	return nil
}

// IsLoopback reports whether the endpoint leads each host to itself.
func (e Endpoint) IsLoopback() bool {
	if addr, err := netip.ParseAddrPort(e.Addr); err == nil {
		return addr.Addr().IsLoopback() || addr.Addr().IsUnspecified()
	}
	host, _, _ := net.SplitHostPort(e.Addr)
	return strings.EqualFold(host, "localhost")
}

// IsOwn reports whether the item is a part of Djinn, such as a registrar, and not a user's service.
func (it *Item) IsOwn() bool {
	return !slices.ContainsFunc(it.Types, func(name string) bool { return !strings.HasPrefix(name, "djinn.") })
}

// Equal reports whether the two items say the same.
func (it *Item) Equal(other *Item) bool {
	return it.ID == other.ID && it.Name == other.Name && slices.Equal(it.Types, other.Types) &&
		slices.Equal(it.Endpoints, other.Endpoints) && slices.Equal(it.Attributes, other.Attributes)
}

// Clone returns an item whose slices are its own.
func (it *Item) Clone() Item {
	room := new(usualLists)
	return Item{
		it.ID, copyIn(room.types[:], it.Types), it.Name,
		copyIn(room.endpoints[:], it.Endpoints), copyIn(room.attributes[:], it.Attributes),
	}
}

// usualLists holds the three lists of most items in one allocation.
type usualLists struct {
	types      [1]string
	endpoints  [1]Endpoint
	attributes [2]tuple.Tuple
}

// listIn returns n zero elements, in room if they fit.
func listIn[T any](room []T, n int) []T {
	switch {
	case n == 0:
		return nil
	case n <= len(room):
		return room[:n:n]
	default:
		return make([]T, n)
	}
}

func copyIn[T any](room, list []T) []T {
	copied := listIn(room, len(list))
	copy(copied, list)
	return copied
}
