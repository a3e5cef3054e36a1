package wire

import (
	"errors"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
)

// A Version names a set of operations and the rules by which they are applied.
// A store logs its version, and raises it once every member has the next.
type Version = uint32

// The versions. Each is also the format of a store's data and backups.
const (
	Version1 Version = 1
	Version2 Version = 2
	// Newest is the highest version that this program has.
	Newest = Version2
)

// Since returns the first version that has the operation, or 0 if this program
// does not know it. Members pass over the fields of an [Op] that they do not
// know, so whatever they must not pass over takes a new Kind.
func (k Kind) Since() Version {
	switch {
	case k >= Write && k <= Disown, k >= Count && k <= Mailboxes:
		return Version1
	default:
		return laterKinds[k]
	}
}

// laterKinds gives the version of each operation that the first one lacks.
var laterKinds = map[Kind]Version{
	Schedule: Version2, WatchRegisters: Version2, AttachSubject: Version2, Registers: Version2, Inspect: Version2,
	SetAside: Version2,
	Reserve:  Version2, Amend: Version2, Revoke: Version2, AwaitRevocation: Version2, Book: Version2, Locks: Version2, Place: Version2,
}

// ErrUpgrade says that an operation has not run, because a member of the store is too old for it.
var ErrUpgrade = fault.New("store.upgrade", "a member of the store must be upgraded")

const noOperation = "this store has no operation "

// NoOperation is how version 1 refuses an operation that it lacks. The text is
// part of a session's state, so it never changes.
func NoOperation(k Kind) error {
	return fault.Invalidf(noOperation+"%d; it may be older than its client", k)
}

// NeedsUpgrade reports whether err is [ErrUpgrade], or what a leader that has only version 1 says in its place.
func NeedsUpgrade(err error) bool {
	return errors.Is(err, ErrUpgrade) || errors.Is(err, fault.ErrInvalid) &&
		(strings.Contains(err.Error(), noOperation) || strings.Contains(err.Error(), " is not a query"))
}

// ExplainUpgrade returns err, unless [NeedsUpgrade] holds for it. Then it says that what was being done needs newer servers.
func ExplainUpgrade(err error, doing string) error {
	if !NeedsUpgrade(err) {
		return err
	}
	return fault.Errorf(ErrUpgrade, "%s needs a newer store: upgrade every server of it ('djinn cluster status' lists them)", doing)
}
