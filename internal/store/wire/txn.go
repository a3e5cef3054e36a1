package wire

import (
	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
)

// The methods of a participant. Each takes a [Notice], and may be called again.
const (
	// MethodPrepare returns a vote: Prepared, NotChanged or Aborted.
	MethodPrepare = "txn/prepare"
	MethodCommit  = "txn/commit"
	MethodAbort   = "txn/abort"
)

// Errors of transactions.
var (
	ErrUnknownTxn   = fault.New("txn.unknown", "unknown transaction")
	ErrNotActive    = fault.New("txn.not-active", "the transaction is no longer active")
	ErrCannotJoin   = fault.New("txn.cannot-join", "cannot join the transaction")
	ErrCannotCommit = fault.New("txn.cannot-commit", "cannot commit: the transaction was aborted")
	ErrCannotAbort  = fault.New("txn.cannot-abort", "cannot abort: the transaction was committed")
	ErrInDoubt      = fault.New("txn.in-doubt", "the transaction's manager was restored or restarted empty, so nobody knows its outcome")
)

// State is where a transaction stands, or how a participant votes.
type State string

// The states.
const (
	Active     State = "active"
	Voting     State = "voting"
	Prepared   State = "prepared"
	NotChanged State = "not-changed"
	Committed  State = "committed"
	Aborted    State = "aborted"
)

// A Ref names a transaction and the one life of the one store that manages it.
type Ref struct {
	ID      uuid.UUID
	Manager uuid.UUID
	Epoch   uint64
}

// A Participant is a store or a service that has joined a transaction.
type Participant struct {
	// ID is that of a store, or else of an item in lookup.
	ID         uuid.UUID
	Store      bool `djinn:"store,omitempty"`
	CrashCount uint64
}

// A Notice is the argument of a participant's methods.
type Notice struct {
	Ref Ref
	// CrashCount is what the participant joined with.
	CrashCount uint64
}

// TxnInfo describes a transaction that a store manages or takes part in.
type TxnInfo struct {
	Ref   Ref
	State State
	// Managed says that this store is the manager.
	Managed bool
	// Tuples counts those that it has written or locked here.
	Tuples int
	// Participants are those that have yet to hear the outcome.
	Participants []Participant
}
