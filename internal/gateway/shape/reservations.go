package shape

import (
	"bytes"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
)

// A Reservation is the caller's for as long as its lease lasts.
type Reservation struct {
	Items []lookup.Item `json:"items"`
	Token uint64        `json:"token"`
	Lease Lease         `json:"lease"`
}

// A ReservedItem is an item with one more member, "reserved", if someone has it.
type ReservedItem struct {
	lookup.Item
	Reserved *space.LockInfo
}

// MarshalJSON implements [json.Marshaler].
func (r ReservedItem) MarshalJSON() ([]byte, error) {
	item, err := r.Item.MarshalJSON()
	if err != nil || r.Reserved == nil {
		return item, err
	}
	holder, err := Line(r.Reserved)
	return bytes.Join([][]byte{bytes.TrimSuffix(item, []byte("}")), []byte(`,"reserved":`), holder, []byte("}")}, nil), err
}
