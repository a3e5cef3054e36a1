// Package raftlog drives a deterministic state machine from an ordered log of
// commands, kept in memory or by Raft. It gives the machine a logged clock, so
// that every member sees leases end at the same point in the log.
package raftlog

import (
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// A Machine is the state that a [Log] replicates, and R is what a command
// returns to its proposer. The log calls one method at a time, with times that
// never fall, and equal calls must leave equal state. No method may block or
// wait for a proposal. A machine that is also read from outside locks itself.
type Machine[R any] interface {
	// Begin starts an epoch, in a new store or one restored from a backup. It
	// voids sessions and locks, and raises fencing tokens to the epoch at least.
	Begin(now time.Duration, identity Identity)
	// Resume says that renewals could not be heard for a while: a leader took
	// over, restarted or stalled. It comes before the Advance to the same time.
	Resume(now time.Duration)
	// Advance ends whatever is due by now. It comes before each batch of
	// commands, and alone when the Deadline passes.
	Advance(now time.Duration)
	// Apply runs one command. It may keep the command or parts of it.
	Apply(now time.Duration, command string) R
	// Upgrade moves to the rules of a later version, which every member now has.
	// A new machine has the newest, and a snapshot keeps the version.
	Upgrade(now time.Duration, version wire.Version)
	// Halted says that the last command is one that this program does not know.
	// The log then calls nothing more.
	Halted() error
	// Deadline is when Advance next has work, or lease.Forever.
	Deadline() time.Duration

	// Size is about the bytes that a snapshot would take.
	Size() int64
	// Snapshot captures the state. The function that it returns writes that
	// state out later, while other methods run.
	Snapshot(now time.Duration) func(io.Writer) error
	// Restore replaces the state with a snapshot that was taken at now. It
	// reads to the end first, since damage shows only there.
	Restore(now time.Duration, snapshot io.Reader) error
}

// An Identity tells stores, and the lives of one store, apart.
type Identity struct {
	Name string
	ID   uuid.UUID
	// Epoch is about the microseconds from 1970 to the start of the epoch, so
	// tokens counted up from it pass those of any epoch before.
	Epoch uint64
}

// Errors of a proposal that has certainly not run. One that may have run
// fails with remote.ErrOutcomeUnknown instead.
var (
	// ErrNotLeader says that another member, or nobody, leads.
	ErrNotLeader = wire.ErrNotLeader
	// ErrStorage says that the disk refused the write, as a full one does.
	ErrStorage = fault.New("store.storage", "the store cannot write to its disk")
)
