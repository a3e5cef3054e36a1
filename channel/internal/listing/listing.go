// Package listing says how the ends of channels appear in lookup.
package listing

import (
	"bytes"
	"cmp"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// The service types of the two ends. Both are subtypes of djinn.channel.
const (
	Receiver = "djinn.channel/receiver"
	Sender   = "djinn.channel/sender"
)

// Channel is the attribute that each end carries.
type Channel struct {
	Name   string
	Kind   string
	Device string
	// Generation is one more than that of any receiver that this one found at its start.
	Generation int64 `djinn:"generation,omitempty"`
}

// Options describe an end that is being opened.
type Options struct {
	Device     string
	Lease      time.Duration
	Attributes []tuple.Tuple
	// Only, if set, ties a sender to one receiver in place of the newest.
	Only uuid.UUID
}

// Receivers selects the receivers for which a field of an attribute holds name.
func Receivers(attribute, name string) lookup.Template {
	return lookup.Type(Receiver).And(tuple.Compare("name", tuple.Equal, name).In(attribute))
}

// Of returns an item's Channel attribute, or the zero one.
func Of(item lookup.Item) Channel {
	channel, _ := lookup.Attribute[Channel](item)
	return channel
}

// Compare orders the receivers of one channel, alike on every host. The
// greatest is the one that counts.
func Compare(a, b lookup.Item) int {
	return cmp.Or(cmp.Compare(Of(a).Generation, Of(b).Generation), bytes.Compare(a.ID[:], b.ID[:]))
}
