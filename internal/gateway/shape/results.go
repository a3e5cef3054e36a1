package shape

import (
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// PlainAttributes is the tuple type of attributes that are given without one.
const PlainAttributes = "Attr"

// A Server is a registrar, and the address at which it was reached.
type Server struct {
	ID     uuid.UUID `json:"id"`
	Host   string    `json:"host"`
	Addr   string    `json:"addr"`
	Groups []string  `json:"groups"`
}

// ServerOf describes a registrar in reach.
func ServerOf(r discovery.Registrar) Server { return Server{r.ID, r.Host, r.Addr, r.Groups} }

// Seconds gives a duration to the millisecond. It is nil for one with no end.
func Seconds(d time.Duration) *float64 {
	if d == leasing.Forever {
		return nil
	}
	return new(float64(d.Milliseconds()) / 1000)
}

// A Lease is one of the store's. Whoever has its ID can renew it, at any server of the group.
type Lease struct {
	ID   string   `json:"id,omitempty"`
	Term *float64 `json:"term,omitempty"`
}

// LeaseOf describes a lease that was granted.
func LeaseOf(lease leasing.Lease) Lease {
	return Lease{uuid.UUID(lease.ID).String(), Seconds(lease.Term)}
}

// A ServiceLease shows a service's lease without its ID, which is the holder's secret.
type ServiceLease struct {
	Service   uuid.UUID `json:"service"`
	Term      *float64  `json:"term,omitempty"`
	Remaining *float64  `json:"remaining,omitempty"`
}

// A Lock is the caller's for as long as its lease lasts.
type Lock struct {
	Token uint64 `json:"token"`
	Lease Lease  `json:"lease"`
}

// A Claim is a tuple or a message that is hidden from others for as long as its lease lasts.
type Claim struct {
	Tuple        tuple.Tuple `json:"tuple"`
	Subscription string      `json:"subscription,omitempty"`
	Attempt      int         `json:"attempt"`
	Lease        Lease       `json:"lease"`
}

// A Transaction is one that a session has begun.
type Transaction struct {
	Ref txn.Ref `json:"ref"`
}

// A Count says how many tuples match.
type Count struct {
	Count int `json:"count"`
}

// A Register is the state of a register.
type Register struct {
	Value   tuple.Value `json:"value"`
	Version uint64      `json:"version"`
}

// A Mailbox is the state of a mailbox. Its remaining time is absent if it has no end.
type Mailbox struct {
	mailbox.Info
	// Remaining hides Info's, which is in nanoseconds.
	Remaining        *float64 `json:"remaining,omitempty"`
	RemainingSeconds *float64 `json:"remaining_seconds,omitempty"`
}

// MailboxOf describes a mailbox.
func MailboxOf(info mailbox.Info) Mailbox {
	info.Subscriptions = Array(info.Subscriptions)
	if info.Remaining == 0 {
		return Mailbox{Info: info}
	}
	return Mailbox{info, Seconds(info.Remaining), Seconds(info.Remaining)}
}

// A PrintedMailbox is a [Mailbox] as the command line has promised it:
// "remaining" is in nanoseconds, and "subscriptions" is null if there are none.
type PrintedMailbox struct {
	mailbox.Info
	RemainingSeconds *float64 `json:"remaining_seconds,omitempty"`
}

// PrintedMailboxOf describes a mailbox for the command line.
func PrintedMailboxOf(info mailbox.Info) PrintedMailbox {
	return PrintedMailbox{info, MailboxOf(info).RemainingSeconds}
}
