package wire

import (
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// MailboxPrefix starts the name of the space that holds a mailbox's messages.
// Unlike other spaces, such a space must be created before it is used.
const MailboxPrefix = "mailbox:"

// The tuple types of the messages that a store writes to a mailbox.
const (
	LookupEventType  = "LookupEvent"
	ServiceEventType = "ServiceEvent"
	BusMessageType   = "BusMessage"
	GapType          = "Gap"
)

// Errors of mailboxes.
var (
	ErrNoMailbox      = fault.New("mailbox.none", "no such mailbox")
	ErrNoSubscription = fault.New("mailbox.no-subscription", "no such subscription")
)

// NoMailbox returns [ErrNoMailbox] for a name.
func NoMailbox(name string) error {
	return fault.Errorf(ErrNoMailbox, "there is no mailbox %q: it was never created, was deleted, or its lease ran out", name)
}

// A Source is what a mailbox subscribes to: writes to Space that match Templates,
// changes to the Items of lookup, with Events the events of the one such item, or
// the messages of the bus that match the pattern Subject.
type Source struct {
	Space     string           `djinn:"space,omitempty"`
	Templates []tuple.Template `djinn:"templates,omitempty"`
	Items     *catalog.Query   `djinn:"items,omitempty"`
	Events    string           `djinn:"events,omitempty"`
	Filter    codec.Raw        `djinn:"filter,omitempty"`
	Subject   string           `djinn:"subject,omitempty"`
}

// Encode returns the encoding of a Source that has been decoded, which cannot fail.
func (s *Source) Encode() codec.Raw {
	encoded, _ := codec.Marshal(s)
	return encoded
}

// MailboxInfo describes one mailbox.
type MailboxInfo struct {
	Name                                 string
	Messages, Claimed, Readers, Capacity int
	// Remaining is what is left of its lease.
	Remaining     time.Duration
	Subscriptions []SubscriptionInfo
}

// SubscriptionInfo describes one subscription of a mailbox.
type SubscriptionInfo struct {
	Name   string
	Source Source
	// Started says that it has been in force, and Problem why it is not now.
	Started bool
	Problem string
}

// Template returns Items as a template.
func (s *Source) Template() lookup.Template {
	return lookup.Type(s.Items.Types...).WithID(s.Items.ID).And(s.Items.Conditions...).Having(s.Items.Having...)
}
