// Package cli holds what every command of djinn shares: the global settings, the node,
// the kinds of flag, printing and exit statuses. The commands are in the packages named *cmd.
//
// A command works in RunE, whose context ends on SIGINT or SIGTERM, and returns an error
// for [StatusOf] to classify. Every command is built at each start, so building one only declares it.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/build"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/cli/child"
)

// An App is one run of the program: what all commands share.
type App struct {
	Settings
	Version string
	Out     *Output
	// Logger writes to stderr.
	Logger *slog.Logger

	joined  *djinn.Node
	mention sync.Once
	// refuse ends the command's context, and makes a denial the command's error.
	refuse context.CancelCauseFunc
	// accepted says that cobra had no quarrel with the command line.
	accepted bool
}

// A Group is the commands under one heading of "djinn help".
type Group struct {
	Title    string
	Commands []*cobra.Command
}

// RunE is the work of a command.
type RunE = func(cmd *cobra.Command, args []string) error

// Run runs a command line and returns its exit status.
func Run(release string, commands func(*App) []Group, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once

	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)

	build.Release = release
	a := &App{Version: build.Version(), refuse: refuse}
	a.Out = &Output{asJSON: &a.JSON, w: bufio.NewWriter(os.Stdout)}
	root := a.Root(commands(a))
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.accepted {
		err = UsageError(cmd, err)
	}
	if refusal := RefusalOf(ctx); refusal != nil {
		err = refusal
	} else if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	if a.joined != nil {
		err = errors.Join(err, a.joined.Close())
	}
	status := report(err)
	if errors.Is(err, errKeyboard) {
		child.RaiseInterrupt()
	}
	return status
}

// Root builds the command djinn.
func (a *App) Root(groups []Group) *cobra.Command {
	root := &cobra.Command{
		Use:   "djinn",
		Short: "Find services on a LAN and let them work together, with no configuration",
		Long: `Djinn finds services on a LAN and lets them work together, with no configuration.

Exit status: 0 done, 1 nothing matched, 2 bad usage or input, 3 no server, peer or
store in reach, 4 denied, 5 lease or lock lost, 6 anything else.`,
		Example: `  djinn register printer --port 631 Location.room=201 ppm=30
  djinn find printer 'ppm>=20' --addr
  djinn serve                        # on any one machine, for scale, spaces, locks and the bus`,
		Version:                    a.Version,
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.accepted = true
			return a.LoadSettings(cmd)
		},
	}
	a.declare(root.PersistentFlags())
	for _, group := range groups {
		root.AddGroup(&cobra.Group{ID: group.Title, Title: group.Title + ":"})
		for _, cmd := range group.Commands {
			cmd.GroupID = group.Title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand())
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		requireSubcommand(cmd)
		if cmd.Name() == "completion" {
			for _, shell := range cmd.Commands() {
				shell.Annotations = ReadsNoSettings
			}
		}
	}
	return root
}

// Parent returns cmd with subcommands.
func Parent(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(subcommands...)
	return cmd
}

// requireSubcommand makes a missing or misspelt subcommand an error. Cobra would print help and succeed.
func requireSubcommand(cmd *cobra.Command) {
	if cmd.Runnable() {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names := collect.Map(cmd.Commands(), (*cobra.Command).Name)
		problem := "a command is missing"
		if len(args) > 0 {
			problem = fmt.Sprintf("unknown command %q", args[0])
		}
		return UsageError(cmd, fmt.Errorf("%s; the commands of %s are %s", problem, cmd.Name(), strings.Join(names, ", ")))
	}
	cmd.FParseErrWhitelist.UnknownFlags = true
}

// Node joins the group on first use, and does not wait for a server. The node
// outlives an interrupt, so that commands can tidy up, and is closed when Run ends.
func (a *App) Node(ctx context.Context) (_ *djinn.Node, err error) {
	if a.joined == nil {
		a.joined, err = djinn.Join(context.WithoutCancel(ctx), a.joinOptions()...)
	}
	return a.joined, err
}

// WithNode makes the RunE of a command that joins the group first.
func (a *App) WithNode(run func(ctx context.Context, node *djinn.Node, args []string) error) RunE {
	return func(cmd *cobra.Command, args []string) error {
		node, err := a.Node(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), node, args)
	}
}

// Listing makes the RunE of a command that asks the group for a list and prints it, as [PrintList] does.
func Listing[T any](a *App, list func(context.Context, *djinn.Node) ([]T, error), header string, row func(T) []string) RunE {
	return a.WithNode(func(ctx context.Context, node *djinn.Node, _ []string) error {
		values, err := list(ctx, node)
		if err != nil {
			return err
		}
		return PrintList(a.Out, values, header, row)
	})
}

// Note tells the user something on stderr.
func Note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "djinn:", display.Message(fmt.Sprintf(format, args...)))
}

// Hangups delivers SIGHUP, in place of its ending the process, until ctx ends.
func Hangups(ctx context.Context) <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	context.AfterFunc(ctx, func() { signal.Stop(signals) })
	return signals
}

// UntilStopped is the result of a command that runs until it is interrupted, which is its normal end.
func UntilStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
