package render

import (
	"encoding/json"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// itemHelp lists what an Item offers, for errors.
const itemHelp = `.ID .Name .Type .Types .Addr .Host .Port .IPAddr .Endpoints, .Addrs "http", .Attr "ppm" and .Matches "ppm>=20"`

// An Item is a service as templates see it.
type Item struct {
	lookup.Item
	Name, Type string
	// Addr is the best "host:port" to dial from this machine. It and its parts are empty if there is none.
	Addr, Host, Port string

	// clean is applied to the text that a device is free to choose.
	clean func(string) string
}

func newItem(item lookup.Item, clean func(string) string) Item {
	it := Item{Item: item, Name: clean(item.Name), clean: clean}
	if len(item.Types) > 0 {
		it.Type = item.Types[0]
	}
	if addrs := item.Addrs(""); len(addrs) > 0 {
		it.Addr = addrs[0]
		it.Host, it.Port, _ = net.SplitHostPort(it.Addr) // registrars accept only what parses
	}
	return it
}

// IPAddr returns the best address that has neither a host name nor a zone, or "".
// A reader such as nginx refuses its whole file for one of those that it cannot resolve.
func (it Item) IPAddr() string {
	for _, text := range it.Addrs("") {
		if addr, err := netip.ParseAddrPort(text); err == nil && addr.Addr().Zone() == "" {
			return addr.String()
		}
	}
	return ""
}

// Attr returns a field such as "ppm" or "Location.room", or "" if the item lacks it.
func (it Item) Attr(path string) any {
	value, _ := it.Field(path)
	return plain(value, it.clean)
}

// Matches reports whether the item meets every condition.
func (it Item) Matches(conditions ...string) (bool, error) {
	template := lookup.Where(conditions...)
	return template.Matches(it.Item), template.Err()
}

// String gives the name, for a template that prints the whole item.
func (it Item) String() string { return it.Name }

// A listedItem is an Item as a [Format] sees it.
type listedItem struct {
	shownItem
	holder HolderFunc
}

// A goneItem is the departure of an item as a [Format] sees it.
type goneItem struct {
	listedItem
	Gone           localTime
	Reason, Detail string

	event lookup.PastEvent
}

// MarshalJSON gives the departure as --json does.
func (it goneItem) MarshalJSON() ([]byte, error) { return json.Marshal(it.event) }

// A localTime prints as the command's tables do, and has the methods of a time.
type localTime struct{ time.Time }

func (t localTime) String() string { return t.Format(time.DateTime) }

// shownItem is embedded under this name so that .Item is the same in every template.
type shownItem = Item

// A HolderFunc says who has reserved an item, or gives "" if nobody has.
type HolderFunc func(lookup.Item) (string, error)

// Reserved is a method so that only a format that shows the holder asks the store.
func (it listedItem) Reserved() (string, error) {
	holder, err := it.holder(it.Item)
	return it.clean(holder), err
}

// plain returns a value that a template can compare, range over and print. Times and bytes become text.
func plain(value tuple.Value, clean func(string) string) any {
	switch value.Kind() {
	case tuple.KindBool, tuple.KindInt:
		return value.Any()
	case tuple.KindFloat:
		f, _ := value.Float()
		return float(f)
	case tuple.KindList:
		list := []any{}
		for element := range value.Elements() {
			list = append(list, plain(element, clean))
		}
		return list
	case tuple.KindMap:
		members := map[string]any{}
		for name, member := range value.Fields() {
			members[clean(name)] = plain(member, clean)
		}
		return members
	}
	return clean(value.String())
}

// A float prints with no exponent, which few files of settings can read.
type float float64

func (f float) String() string { return strconv.FormatFloat(float64(f), 'f', -1, 64) }

func asIs(text string) string { return text }
