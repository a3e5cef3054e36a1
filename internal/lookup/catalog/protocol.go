package catalog

import (
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
)

// Service is the name under which a registrar offers its methods.
const Service = "lookup"

// RegistrarType is the service type of a registrar's own item.
const RegistrarType = "djinn.registrar"

// The registrar's methods, beside its grantor's, which have no prefix.
const (
	MethodRegister   = "register"   // []Registration → []Grant
	MethodDetach     = "detach"     // Registration → Record
	MethodDeregister = "deregister" // Deregistration
	MethodWithdraw   = "withdraw"   // []Withdrawal
	MethodEdit       = "edit"       // EditRequest
	MethodLookup     = "lookup"     // Search → Answer
	MethodList       = "list"       // Search → stream of Answer
	MethodWatch      = "watch"      // WatchRequest → stream of Update
	MethodEvictions  = "evictions"  // → stream of []Eviction
	MethodAbout      = "about"      // → About
	EventsNotify     = "notify"     // an event source: NotifyFilter → Notification
)

// WarmUp is how long a registrar that has just started gives holders to
// register again, before what it lacks counts as gone.
const WarmUp = 10 * time.Second

// MaxHeldTerm caps the leases of items that have a holder.
const MaxHeldTerm = 24 * time.Hour

// MaxBatch is the most registrations in one call.
const MaxBatch = 1024

// Errors of the lookup service.
var (
	ErrNoMatch    = fault.New("no-match", "no item matches")
	ErrSuperseded = fault.New("superseded", "superseded by a newer holder of the same ID")
	// ErrDeregistered tells a running holder that its item was removed on purpose.
	ErrDeregistered = fault.New("deregistered", "the item was deregistered")
)

// About is what a registrar says of itself.
type About struct {
	Version string
	// Now is its clock, in Unix nanoseconds.
	Now    int64
	Uptime time.Duration
	// PercentFull is how near it is to its limit of items, or of their bytes.
	PercentFull int
	// DiskError says why its last write to disk failed, if it did.
	DiskError string `djinn:"diskerror,omitempty"`
}

// A Token proves a right to one registrar.
type Token [16]byte

// A Registration asks a registrar to hold a record. If the record has no ID or
// no counter, the registrar chooses them. Repeating it is harmless.
type Registration struct {
	Record codec.Raw
	Owner  Token
	// Host names the holder's machine, for reports of a conflict.
	Host string
	Term time.Duration
}

// The registrar copies each record that it keeps, so a Registration is read in place.
func init() {
	type fields Registration
	plain := codec.For[fields]()
	codec.Define(codec.Codec[Registration]{
		Append: func(b []byte, v Registration) ([]byte, error) { return plain.Append(b, fields(v)) },
		Read: func(r *codec.Reader, v *Registration) {
			defer r.SetKeeping(r.SetKeeping(false))
			plain.Read(r, (*fields)(v))
		},
	})
}

// A Grant answers one Registration.
type Grant struct {
	Lease leasing.Lease `djinn:"lease,omitempty"`
	// ID is set if the registrar chose it.
	ID uuid.UUID `djinn:"id,omitempty"`
	// Codes and Error describe a refusal. With ErrSuperseded, Counter is the winner's.
	Codes   []string `djinn:"codes,omitempty"`
	Error   string   `djinn:"error,omitempty"`
	Counter uint64   `djinn:"counter,omitempty"`
}

// Refusal returns the Grant that carries err.
func Refusal(err error) Grant { return Grant{Codes: fault.Codes(err), Error: err.Error()} }

// Err returns why the registration was refused, or nil.
func (g Grant) Err() error {
	if g.Error == "" {
		return nil
	}
	return fault.Restore(g.Codes, g.Error)
}

// A Deregistration removes an item if either token is right.
type Deregistration struct {
	ID           uuid.UUID
	Owner, Admin Token
	// By is who the caller says that it is.
	By string `djinn:"by,omitempty"`
}

// An Eviction tells a holder that one incarnation of its item was deregistered.
type Eviction struct {
	ID     uuid.UUID
	Stamp  Stamp
	Detail string
}

// A Withdrawal cancels the lease of an item, and says why.
type Withdrawal struct {
	Lease  leasing.ID
	Detail string
}

// An EditRequest changes the attributes of the item held under a lease.
type EditRequest struct {
	Lease leasing.ID
	Edit  Edit
}

// A Search asks for up to Max of the items that match.
type Search struct {
	Query Query
	Max   int
}

// An Answer holds records, as a codec.Raw or a Record each.
type Answer[R any] struct {
	Total   int
	Records []R
	// Large says that the records were left out, and must be asked for with MethodList.
	Large bool `djinn:"large,omitempty"`
}

// A Cursor is a place in the changes of one run of one registrar.
type Cursor struct {
	Epoch, Seq uint64
}

// A WatchRequest asks for the changes after a cursor, or else for a snapshot first.
type WatchRequest struct {
	Query Query
	After Cursor
}

// An Update is one step of a watch.
type Update struct {
	// Reset starts a snapshot: what it does not put before Synced is not there.
	Reset   bool     `djinn:"reset,omitempty"`
	Changes []Change `djinn:"changes,omitempty"`
	// Synced says that the watcher is up to date as far as Cursor. It is set on
	// every update but those in the middle of a snapshot, and a peer's empty ones.
	Synced  bool   `djinn:"synced,omitempty"`
	Cursor  Cursor `djinn:"cursor,omitempty"`
	Warming bool   `djinn:"warming,omitempty"`
	// Restricted comes with a registrar's Reset. It says that the ACL allows the watcher none of the
	// query's types, or not every type if it names none, so that there may be matches that it is not shown.
	Restricted bool `djinn:"restricted,omitempty"`
	// Last says that a peer stops answering. The watcher confirms it by ending the stream.
	Last bool `djinn:"last,omitempty"`
}

// A Change puts a record or, with a Reason, removes the item with an ID.
type Change struct {
	Record codec.Raw `djinn:"record,omitempty"`
	Reason Reason    `djinn:"reason,omitempty"`
	Detail string    `djinn:"detail,omitempty"`
	ID     uuid.UUID `djinn:"id,omitempty"`
	Stamp  Stamp     `djinn:"stamp,omitempty"`
	// Term comes with a peer's record. The watcher drops the record if it hears no update for that long.
	Term time.Duration `djinn:"term,omitempty"`
}

// A Reason says why an item went.
type Reason string

// The reasons. A registrar never sends Lost or Discarded; a cache concludes them.
const (
	Expired   Reason = "expired"
	Cancelled Reason = "cancelled"
	Unmatched Reason = "unmatched"
	Lost      Reason = "lost"
	Discarded Reason = "discarded"
)

// The bits of a transition, as in Jini.
const (
	MatchNoMatch = 1 << iota
	NoMatchMatch
	MatchMatch
)

// A NotifyFilter asks for some transitions of the items that a query selects.
type NotifyFilter struct {
	Query       Query
	Transitions int
}

// A Notification is one transition. Record is nil if the item was deleted.
type Notification[R any] struct {
	Transition int
	ID         uuid.UUID
	Record     R
}
