package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// The exit statuses, which scripts depend on.
const (
	statusDone = iota
	statusNoMatch
	statusUsage
	statusUnreachable
	statusDenied
	statusLost
	statusFailed
)

// statusErrors lists the errors that give each status. Features append their own.
var statusErrors = map[int][]error{
	statusNoMatch:     {lookup.ErrNoMatch},
	statusUsage:       {fault.ErrInvalid, fault.ErrLimit, lookup.ErrAmbiguous, remote.ErrNoMethod},
	statusUnreachable: {lookup.ErrNoRegistrar, remote.ErrUnreachable},
	statusDenied:      {fault.ErrDenied},
	statusLost:        {lookup.ErrSuperseded, leasing.ErrExpired, leasing.ErrUnknownLease},
}

// statusOrder settles an error that matches several: a server that refused us is not merely out of reach.
var statusOrder = []int{statusDenied, statusLost, statusUnreachable, statusUsage, statusNoMatch}

var errInterrupted = errors.New("interrupted")

// An exitStatus is an error that ends the program with that status and no message, as for a child's own.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func statusOf(err error) int {
	if err == nil {
		return statusDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	for _, status := range statusOrder {
		for _, kind := range statusErrors[status] {
			if errors.Is(err, kind) {
				return status
			}
		}
	}
	return statusFailed
}

// withStatus returns err, with its message, as an error that gives status.
func withStatus(status int, err error) error { return fault.Errorf(statusErrors[status][0], "%v", err) }

// report tells the user of err, and returns its status.
func report(err error) int {
	if _, silent := errors.AsType[exitStatus](err); err != nil && !silent {
		note("%v", err)
	}
	return statusOf(err)
}

// usageError reports a command line that cmd cannot take.
func usageError(cmd *cobra.Command, err error) error {
	problem := strings.NewReplacer("\n\n", "\n", "\n\t", " ").Replace(strings.TrimSpace(err.Error()))
	if !cmd.HasSubCommands() {
		problem += "\nusage: " + cmd.UseLine()
	}
	return fault.Invalidf("%s\nsee '%s --help'", problem, cmd.CommandPath())
}
