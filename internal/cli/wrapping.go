package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/cli/child"
)

// defaultGrace ends within the 10 s that "docker stop" allows.
const defaultGrace = 5 * time.Second

// errKeyboard makes [Run] end the process by SIGINT, once it has tidied up.
var errKeyboard = fmt.Errorf("ended by Ctrl-C: %w", ExitStatus(128+syscall.SIGINT))

// DeclareGrace adds the flag that sets [child.Command.Grace].
func DeclareGrace(flags *pflag.FlagSet, grace *time.Duration) {
	flags.Var(durationIn(grace, defaultGrace, 0, forever-1), "grace", "how long CMD's other processes may outlive it after a signal")
}

// EndLike is the result of a command that ends as its child did.
func EndLike(outcome child.Outcome) error {
	if outcome.ByKeyboard {
		return errKeyboard
	}
	return ExitStatus(outcome.Status)
}

// WatchKeyboard covers a wait before a child starts. Give its error to explain,
// so that Ctrl-C ends the user's loop or script then, as it would later.
func WatchKeyboard() (explain func(error) error) {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	return func(err error) error {
		signal.Stop(interrupts)
		if len(interrupts) > 0 && child.InForeground() {
			return errKeyboard
		}
		return err
	}
}

// UntilSignal returns a context that also ends on those of signals that are not ignored, as SIGHUP is under nohup.
func UntilSignal(ctx context.Context, signals ...os.Signal) (context.Context, context.CancelFunc) {
	if signals = slices.DeleteFunc(signals, signal.Ignored); len(signals) == 0 {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, signals...)
}
