package wire

import (
	"cmp"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
)

// Operations on locks, from version 2.
const (
	// Reserve is Lock for one device out of each of Locks.Wants, all or none. After, if
	// set, is the ticket of an earlier wait. The reply's Locks has a row for each want.
	Reserve Kind = 26
	// Amend replaces the Locks.Wants of the Reserve that waits under Lease.
	Amend Kind = 27
	// Revoke stops the renewals of Name's holder, if its token is After or After is 0.
	// Label says who asks. The reply's Locks has the lock's row.
	Revoke Kind = 28
	// AwaitRevocation fails once Lease no longer holds the lock Name, or has been revoked.
	AwaitRevocation Kind = 29
	// Book makes the locks that Lease holds last for Term with no renewals. With Name
	// instead it gives an earlier booking a new Term. The reply's Locks has their rows.
	Book Kind = 70

	// Locks is a query for the holders and waiters of the locks whose names start with Name.
	// With Max set, it leaves out the waiters. The reply's Number counts the rows that the ACL hides.
	// With Lease instead it lists that lease's locks, if they are a reservation or have been revoked, and gives their Age.
	Locks Kind = 38
	// Place is a query about the wait under Lease. The reply's Number is its place, or 0
	// if it is over. Through is its ticket, and Label says what it waits for.
	Place Kind = 39
)

const (
	// DevicePrefix starts the name of a device's lock, which ends with the item's ID.
	DevicePrefix = "device:"
	// MaxWants bounds the devices of one reservation.
	MaxWants = 64
	// MaxCandidates bounds the candidates of all its wants together.
	MaxCandidates = 4096
)

// ErrRevoked tells a holder that its lock was freed by force.
var ErrRevoked = fault.New("store.revoked", "the lock was unlocked by force")

// ErrGone tells a holder that a reserved device has left lookup.
var ErrGone = fault.New("device-gone", "the device has gone")

// ErrDeadlock refuses a nested reservation that could never be served.
var ErrDeadlock = fault.New("store.deadlock", "the wait would never end")

// DeviceLock returns the name of the lock on the item with that ID.
func DeviceLock(id uuid.UUID) string { return DevicePrefix + id.String() }

// A LockRequest holds the further arguments of the operations on locks. Version 1 ignores it.
type LockRequest struct {
	Host  string `djinn:"host,omitempty"`
	Wants []Want `djinn:"wants,omitempty"`
	// Within has the fencing tokens of the holders that cannot finish before this Reserve is served.
	Within []uint64 `djinn:"within,omitempty"`
	// Now has Revoke end the lease at once.
	Now bool `djinn:"now,omitempty"`

	// Under an ACL the leader sets Identity to the caller's, and OwnOnly if the
	// caller may revoke or extend only what was granted to that identity.
	Identity string `djinn:"identity,omitempty"`
	OwnOnly  bool   `djinn:"ownOnly,omitempty"`
	// Since is when a wait began, in milliseconds from 1970. The machine sets it.
	Since int64 `djinn:"since,omitempty"`
}

// A Want asks for any one of its candidates, and prefers the earlier ones.
type Want struct {
	// Text describes it to people.
	Text       string
	Candidates []Device `djinn:"candidates,omitempty"`
}

// A Device is an item that can be reserved.
type Device struct {
	ID   uuid.UUID
	Name string
	// NotBefore is when a candidate may first be granted, on the store's clock. The machine sets it.
	NotBefore time.Duration `djinn:"notBefore,omitempty"`
}

// A LockState says what a [LockInfo] describes.
type LockState = string

// The states.
const (
	LockHeld    LockState = "held"
	LockBooked  LockState = "booked"
	LockRevoked LockState = "revoked"
	LockWaiting LockState = "waiting"
	LockFree    LockState = "free"
)

// LockInfo describes a holder or a waiter. It is public as space.LockInfo, which explains the fields.
type LockInfo struct {
	Lock       string    `djinn:"lock,omitempty" json:"lock,omitempty"`
	State      LockState `djinn:"state" json:"state"`
	Name       string    `djinn:"name,omitempty" json:"name"`
	Host       string    `djinn:"host,omitempty" json:"host"`
	Since      time.Time `djinn:"since,omitempty" json:"since,omitzero"`
	Until      time.Time `djinn:"until,omitempty" json:"until,omitzero"`
	Token      uint64    `djinn:"token,omitempty" json:"token,omitempty"`
	Place      int       `djinn:"place,omitempty" json:"place,omitempty"`
	Device     uuid.UUID `djinn:"device,omitempty" json:"device,omitzero"`
	DeviceName string    `djinn:"deviceName,omitempty" json:"device_name,omitempty"`
	Wants      []string  `djinn:"wants,omitempty" json:"wants,omitempty"`
	RevokedBy  string    `djinn:"revokedBy,omitempty" json:"revoked_by,omitempty"`
}

// RowSize is about the bytes that l takes when encoded.
func RowSize(l *LockInfo) int {
	size := 128 + len(l.Lock) + len(l.Name) + len(l.Host) + len(l.DeviceName) + len(l.RevokedBy)
	for _, text := range l.Wants {
		size += len(text)
	}
	return size
}

// Who names a holder for people, as in "nightly-ci on ci-3".
func Who(name, host string) string {
	if name == "" || host == "" || name == host {
		return cmp.Or(name, host, "another")
	}
	return name + " on " + host
}

// Revoked is the error of a holder whose lock was freed by force. It also matches [leasing.ErrUnknownLease].
func Revoked(by string) error {
	return fault.Errorf(leasing.ErrUnknownLease, "%w", fault.Errorf(ErrRevoked, "it was unlocked by force from %s", by))
}

// Gone is the error of a holder whose device has left lookup. It also matches [leasing.ErrExpired].
func Gone(device, reason, detail string) error {
	if detail != "" {
		reason += ": " + detail
	}
	return fault.Errorf(leasing.ErrExpired, "%w", fault.Errorf(ErrGone, "the device %s has gone (%s)", device, reason))
}
