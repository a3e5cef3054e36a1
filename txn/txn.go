// Package txn groups operations on spaces, stores and services so that all of
// them take effect or none does.
//
// Node.Transact is the usual way in. The store that begins a transaction is its
// manager: it runs two-phase commit with every other store that was used, and with
// any [Participant] that joined, and finishes the job after a crash of either side.
package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// Errors of transactions, to be tested with [errors.Is].
var (
	// ErrNotActive means that the transaction has ended, or is being committed.
	ErrNotActive = wire.ErrNotActive
	// ErrUnknown means that the manager has forgotten the transaction, as it does
	// 30 s after everyone has heard the outcome. To a prepared participant it means abort.
	ErrUnknown = wire.ErrUnknownTxn
	// ErrCannotJoin means that the transaction is not active, or that the participant lost its state.
	ErrCannotJoin = wire.ErrCannotJoin
	// ErrCannotCommit means that the transaction was aborted.
	ErrCannotCommit = wire.ErrCannotCommit
	// ErrCannotAbort means that the transaction was committed.
	ErrCannotAbort = wire.ErrCannotAbort
	// ErrInDoubt means that the manager was restored from a backup, or restarted
	// empty, and so cannot say what became of the transaction.
	ErrInDoubt = wire.ErrInDoubt
)

// State is where a transaction stands, or how a participant votes.
type State string

// The states. A manager's transaction is Active, Voting, Committed or Aborted.
// A vote is Prepared, NotChanged or Aborted.
const (
	Active     = State(wire.Active)
	Voting     = State(wire.Voting)
	Prepared   = State(wire.Prepared)
	NotChanged = State(wire.NotChanged)
	Committed  = State(wire.Committed)
	Aborted    = State(wire.Aborted)
)

// A Ref names a transaction to other processes, and travels as text. Whoever has
// it can work under the transaction, and end it.
type Ref struct {
	ID uuid.UUID
	// Manager and Epoch name the store that began it, and that store's life.
	Manager uuid.UUID
	Epoch   uint64
}

// String returns "ID@MANAGER@EPOCH".
func (r Ref) String() string { return fmt.Sprintf("%s@%s@%d", r.ID, r.Manager, r.Epoch) }

// MarshalText returns String.
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what String returns.
func (r *Ref) UnmarshalText(text []byte) error {
	idText, rest, _ := strings.Cut(string(text), "@")
	managerText, epochText, _ := strings.Cut(rest, "@")
	id, idErr := uuid.Parse(idText)
	manager, managerErr := uuid.Parse(managerText)
	epoch, epochErr := strconv.ParseUint(epochText, 10, 64)
	if errors.Join(idErr, managerErr, epochErr) != nil {
		return fault.Invalidf("bad transaction %.128q: want ID@MANAGER@EPOCH", text)
	}
	*r = Ref{id, manager, epoch}
	return nil
}

type transactional = client.Transactional

// A Txn is a transaction. It is safe for concurrent use. The process that began
// it renews its lease until it ends; if that process dies, it aborts.
type Txn struct {
	transactional
	hold *client.Hold // nil unless this process began it
}

// An Option changes how a transaction begins.
type Option func(*options)

type options struct{ term time.Duration }

// Lease sets how long a transaction outlives a process that stops renewing it. The default is 10 s.
func Lease(term time.Duration) Option { return func(o *options) { o.term = term } }

func (t *Txn) enlistment() *client.Enlistment { return client.EnlistmentOf(t) }

// Ref returns the name by which other processes can take part.
func (t *Txn) Ref() Ref { return Ref(t.enlistment().Ref) }

func (t *Txn) do(ctx context.Context, op wire.Op) (wire.Reply, error) {
	e := t.enlistment()
	op.Ref = &e.Ref
	return e.Manager.Do(ctx, op)
}

func (t *Txn) stopRenewing() {
	if t.hold != nil {
		t.hold.Forget()
	}
}

// Commit returns nil once the manager has logged the decision to commit. Other
// stores and participants may apply it a moment later; see [Txn.Wait]. After
// [ErrCannotCommit] nothing has taken effect, and after [remote.ErrOutcomeUnknown]
// calling it again may tell. It can be repeated.
func (t *Txn) Commit(ctx context.Context) error {
	defer t.stopRenewing()
	if err := t.enlistment().Settle(ctx); err != nil {
		return err
	}
	_, err := t.do(ctx, wire.Op{Kind: wire.Commit})
	if errors.Is(err, remote.ErrOutcomeUnknown) && ctx.Err() == nil {
		// The session is gone, but the manager remembers outcomes for longer.
		if _, again := t.do(ctx, wire.Op{Kind: wire.Commit}); again == nil || errors.Is(again, ErrCannotCommit) {
			return again
		}
	}
	return err
}

// Abort undoes the transaction and releases its locks. It can be repeated.
func (t *Txn) Abort(ctx context.Context) error {
	defer t.stopRenewing()
	_, err := t.do(ctx, wire.Op{Kind: wire.Abort})
	return err
}

// Wait returns the outcome once the transaction has ended and every participant has heard.
func (t *Txn) Wait(ctx context.Context) (State, error) {
	reply, err := t.do(ctx, wire.Op{Kind: wire.Await, Wait: wire.Block})
	return State(reply.More().State), err
}

// State asks the manager where the transaction stands. A participant that finds
// itself prepared after a restart applies its changes on Committed, undoes them
// on Aborted or [ErrUnknown], and otherwise asks again later.
func (t *Txn) State(ctx context.Context) (State, error) {
	e := t.enlistment()
	reply, err := e.Manager.Query(ctx, wire.Op{Kind: wire.Status, Ref: &e.Ref})
	return State(reply.More().State), err
}

// Join makes the service with that item ID a participant. The service must offer
// [Methods], and must join before it does anything under the transaction.
//
// The crash count must change whenever the service loses the state of active
// transactions, as at a restart. Joining again with the same count does nothing,
// and with another aborts the transaction.
func (t *Txn) Join(ctx context.Context, service uuid.UUID, crashCount uint64) error {
	_, err := t.do(ctx, wire.Op{Kind: wire.Join, Participant: &wire.Participant{ID: service, CrashCount: crashCount}})
	return err
}

func newTxn(manager *client.Client, ref wire.Ref, term time.Duration, hold *client.Hold) *Txn {
	return &Txn{client.NewTransactional(&client.Enlistment{Ref: ref, Term: cmp.Or(term, leasing.DefaultTerm), Manager: manager}), hold}
}
