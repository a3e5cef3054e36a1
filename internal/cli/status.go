package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/txn"
)

// The exit statuses, which scripts depend on.
const (
	StatusDone = iota
	StatusNoMatch
	StatusUsage
	StatusUnreachable
	StatusDenied
	StatusLost
	StatusFailed
)

// statusErrors lists the errors that give each status. The first row that matches
// decides, since a server that refused us is not merely out of reach.
var statusErrors = []struct {
	status int
	kinds  []error
}{
	{StatusDenied, []error{fault.ErrDenied}},
	{StatusLost, []error{lookup.ErrSuperseded, leasing.ErrExpired, leasing.ErrUnknownLease}},
	{StatusUnreachable, []error{lookup.ErrNoRegistrar, remote.ErrUnreachable, space.ErrNoStore}},
	{StatusUsage, []error{fault.ErrInvalid, fault.ErrLimit, lookup.ErrAmbiguous, remote.ErrNoMethod, mailbox.ErrNoMailbox, mailbox.ErrNoSubscription}},
	{StatusNoMatch, []error{lookup.ErrNoMatch, bus.ErrNoListeners, space.ErrLocked, space.ErrNoMatch, txn.ErrUnknown}},
}

var errInterrupted = errors.New("interrupted")

// An ExitStatus is an error that ends the program with that status and no message, as for a child's own.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// StatusOf returns the exit status that err gives.
func StatusOf(err error) int {
	if err == nil {
		return StatusDone
	}
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	for _, row := range statusErrors {
		if fault.IsAny(err, row.kinds...) {
			return row.status
		}
	}
	return StatusFailed
}

// report tells the user of err, and returns its status.
func report(err error) int {
	if _, silent := errors.AsType[ExitStatus](err); err != nil && !silent {
		Note("%v", err)
	}
	return StatusOf(err)
}

// UsageError reports a command line that cmd cannot take.
func UsageError(cmd *cobra.Command, err error) error {
	problem := strings.NewReplacer("\n\n", "\n", "\n\t", " ").Replace(strings.TrimSpace(err.Error()))
	if !cmd.HasSubCommands() {
		problem += "\nusage: " + cmd.UseLine()
	}
	return fault.Invalidf("%s\nsee '%s --help'", problem, cmd.CommandPath())
}
