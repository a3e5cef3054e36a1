// Package wire defines what a store and its clients say to each other.
// Commands are logged as they arrive, so these types are a stored format too.
package wire

import (
	"encoding/binary"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// Kind says what an [Op] does. Each comment names the fields that it uses. The
// numbers are stored, and never change.
type Kind uint8

// Operations that change the store. They travel in a [Batch].
const (
	// Write does all or none of these: acknowledges the Claim, runs the Registers
	// steps, and adds Tuples to Space under Txn. With a Term, tuple i is leased
	// as TupleLease(Lease, i). From version 2, Causes[i] records that it failed at the worker Label.
	Write Kind = 1
	// Read returns the oldest tuple of Space that matches one of Templates. It uses Txn and Wait.
	Read Kind = 2
	// Take is Read for up to Max tuples, which it removes.
	Take Kind = 3
	// Claim hides one match for as long as Lease lasts, which runs for Term and
	// starts while the claim waits. Max is the number of attempts allowed, and
	// the reply's Number counts this one. Label names the worker.
	Claim Kind = 4
	// Release ends the claim or lock that Lease holds.
	Release Kind = 5
	// Fail is Release that counts as a failed attempt. From version 2, Label is its cause, and the tuple
	// stays hidden for Delay, doubled for each earlier failure. The reply's Number is that time.
	Fail Kind = 6
	// Scan returns up to Max matches numbered above After and up to Through (0
	// means now). The reply's Number and Through continue it, unless Number is 0.
	Scan Kind = 7
	// Subscribe sends an event for each match that makes a transition of at least Level.
	Subscribe Kind = 8
	// Delete removes the tuples and registers of Space, or the whole of a mailbox.
	Delete Kind = 9
	// Create makes the mailbox Space, or renews it, under Lease for Term, to hold Max messages.
	Create Kind = 10
	// Lock takes the lock Name for the holder Label, with Lease, Term and Wait as
	// in Claim. The reply's Number is the fencing token.
	Lock Kind = 11
	// Observe returns the token (0 for none) and Label of Name's holder. With
	// Wait, it waits until the token is not After.
	Observe Kind = 12
	// Begin starts the transaction Txn under Lease for Term, and returns its Ref.
	Begin Kind = 13
	// Enlist lets operations here use another manager's transaction Ref, whose
	// term is Term. The reply's Number is the crash count to Join with.
	Enlist Kind = 14
	// Join adds the Participant to the transaction Ref.
	Join Kind = 15
	// Commit returns once Ref is decided.
	Commit Kind = 16
	// Abort undoes Ref.
	Abort Kind = 17
	// Await returns once every participant has heard Ref's outcome.
	Await Kind = 18
	// Resolve forces Txn to State.
	Resolve Kind = 19
	// Flush does nothing, but only after what the session sent before.
	Flush Kind = 20
	// Refuse fails as denied, with Label as the text. It stands in for what the ACL forbids.
	Refuse Kind = 21
	// Attach gives the mailbox Space the subscription Name, to Source.
	Attach Kind = 22
	// Unsubscribe ends the subscription Name of the mailbox Space.
	Unsubscribe Kind = 23
	// Disown is Unsubscribe that also drops what the subscription delivered.
	Disown Kind = 24
	// SetAside moves some of what the take with the ID After took to the space of
	// failures, which needs no room. Misfits are their places in the take's reply.
	// It must travel in the batch that is the take's receipt. Label names the taker, and Causes say why.
	// With a Space, they move the other way: from its failures back to it.
	SetAside Kind = 25
	// Schedule is Write for tuples that stay hidden for Delay.
	Schedule Kind = 40
	// WatchRegisters is Subscribe for the changes to the registers of Space. See [RegisterSetType].
	WatchRegisters Kind = 41
	// AttachSubject is Attach for a Source with a Subject.
	AttachSubject Kind = 42
)

// Operations that only read. They travel in a [Query], as Read, Scan and Observe may
// when they neither wait nor name a transaction.
const (
	// Count returns as Number how many tuples of Space a Read could return.
	Count Kind = 32
	// Get returns the register Name of Space.
	Get Kind = 33
	// Spaces lists the spaces.
	Spaces Kind = 34
	// Transactions lists the unfinished transactions.
	Transactions Kind = 35
	// Status returns the State of Ref.
	Status Kind = 36
	// Mailboxes describes the mailbox Space, or all of them for "".
	Mailboxes Kind = 37
	// Registers returns those of Space that are set and sort after Name, of the ones that the
	// Registers steps name if there are any. Through is the latest version, and Number is 0 on the last page.
	Registers Kind = 50
	// Inspect is Scan for the tuples that Select names, with their [Details].
	Inspect Kind = 51
)

// Wait says what an operation does when it cannot finish at once.
type Wait uint8

// The ways to wait.
const (
	NoWait Wait = iota
	Block
	// IfExists waits only while a match is claimed, delayed, or locked by a transaction.
	IfExists
)

// Level ranks the transitions of a tuple. Each implies those before it.
type Level uint8

// The transitions.
const (
	// Available: its last read lock was released.
	Available Level = iota + 1
	// Visible: it came back from a take or a claim.
	Visible
	// Written: it is new.
	Written
)

// An Op is one operation. Its [Kind] says which fields count.
type Op struct {
	Kind Kind
	// ID is unique in the session, and names the reply.
	ID          uint64           `djinn:"id,omitempty"`
	Space       string           `djinn:"space,omitempty"`
	Tuples      []tuple.Tuple    `djinn:"tuples,omitempty"`
	Templates   []tuple.Template `djinn:"templates,omitempty"`
	Wait        Wait             `djinn:"wait,omitempty"`
	Max         int              `djinn:"max,omitempty"`
	Lease       leasing.ID       `djinn:"lease,omitempty"`
	Term        time.Duration    `djinn:"term,omitempty"`
	Claim       leasing.ID       `djinn:"claim,omitempty"`
	Txn         uuid.UUID        `djinn:"txn,omitempty"`
	Registers   []RegisterStep   `djinn:"registers,omitempty"`
	Name        string           `djinn:"name,omitempty"`
	Label       string           `djinn:"label,omitempty"`
	After       uint64           `djinn:"after,omitempty"`
	Through     uint64           `djinn:"through,omitempty"`
	Level       Level            `djinn:"level,omitempty"`
	State       State            `djinn:"state,omitempty"`
	Ref         *Ref             `djinn:"ref,omitempty"`
	Participant *Participant     `djinn:"participant,omitempty"`
	Source      *Source          `djinn:"source,omitempty"`
	Misfits     []int            `djinn:"misfits,omitempty"`
	// Shared says that a subscription's events may come in the Also of another's. Version 1 ignores it.
	Shared bool          `djinn:"shared,omitempty"`
	Locks  *LockRequest  `djinn:"locks,omitempty"`
	Delay  time.Duration `djinn:"delay,omitempty"`
	Causes []string      `djinn:"causes,omitempty"`
	Select Selection     `djinn:"select,omitempty"`
}

// A RegisterStep tests one register of a space, sets it, or both. If any test
// fails, the operation does nothing and fails with [ErrConflict].
type RegisterStep struct {
	Name string
	// IfVersion passes if the register has that version. One that is not set has version 0.
	IfVersion *uint64 `djinn:"ifVersion,omitempty"`
	// IfSet passes if the register is set.
	IfSet bool `djinn:"ifSet,omitempty"`
	// Set stores Value. The zero Value clears the register.
	Set   bool        `djinn:"set,omitempty"`
	Value tuple.Value `djinn:"value,omitempty"`
}

// A Register is a value and its version, which rises with every change.
type Register struct {
	Value   tuple.Value
	Version uint64
}

// TupleLease returns the ID of the lease on tuple i of a write whose Lease is first.
func TupleLease(first leasing.ID, i int) leasing.ID {
	binary.BigEndian.PutUint32(first[12:], binary.BigEndian.Uint32(first[12:])+uint32(i))
	return first
}

// NewLeaseID returns a random ID. Holders choose IDs, so that the log holds them.
func NewLeaseID() leasing.ID { return leasing.ID(uuid.New()) }

// ValueSize returns the bytes that v takes when encoded.
func ValueSize(v tuple.Value) int {
	encoded, _ := codec.Marshal(v) // A Value is always encodable.
	return len(encoded)
}
