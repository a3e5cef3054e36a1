package memberitem

import (
	"github.com/google/uuid"

	"github.com/djinn/djinn/lookup"
)

// RetiredType is the type of the item for a member's data that is kept but no
// longer served. Its attributes are the Member that it was, and a [Retirement].
const RetiredType = "djinn.retired"

// A Retirement says what has taken a store's place.
type Retirement struct {
	// Successor is the ID of that store. It is the retired store's own if a later epoch took over.
	Successor      uuid.UUID `json:"successor"`
	SuccessorEpoch uint64    `json:"successor_epoch"`
	SuccessorHost  string    `json:"successor_host"`
	// Settled says that an operator has dealt with it.
	Settled bool `json:"settled"`
}

// Retirement returns that of an item of [RetiredType].
func (l Listing) Retirement() Retirement {
	r, _ := lookup.Attribute[Retirement](l.Item)
	return r
}
