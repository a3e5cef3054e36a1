// Package cli is the djinn command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
)

// Each feature adds itself from an init function in its own file. Everything
// here runs at every start, so it should only declare commands and flags.
//
// A flag added through globalFlags or serveFlags is also a variable and a key
// of the config file. A usage text that names the value `FILE` or `DIR` makes
// it a path relative to that file.
var (
	// commands are the top-level commands. They work in RunE, whose context ends
	// on SIGINT or SIGTERM, and return errors for statusOf to classify.
	commands []func(a *app) *cobra.Command

	// globalFlags declare flags of every command. The function that each returns,
	// which may be nil, later gives the options for the node.
	globalFlags []func(a *app, flags *pflag.FlagSet) func() ([]djinn.Option, error)

	// serveFlags declare flags of serve, most simply straight into config. The
	// function that each returns, which may be nil, runs once all flags have their
	// values, also under "config check": it should check and fill, and start nothing.
	serveFlags []func(a *app, flags *pflag.FlagSet, config *server.Config) func() error

	// serveStarted run once the server is up, and serveHangups at each SIGHUP.
	// An error from the first stops the server; one from the second is logged.
	serveStarted, serveHangups []func(ctx context.Context, a *app, s *server.Server) error

	// browseDirectly may give find and watch a source to use in place of the
	// registrars, for a DNS-SD type that none of them imports. Otherwise it returns nil.
	browseDirectly func(ctx context.Context, a *app, node *djinn.Node, template lookup.Template) (itemSource, error)
)

// An itemSource is where find and watch look. Its methods are those of [lookup.Client].
type itemSource interface {
	Lookup(ctx context.Context, template lookup.Template) ([]lookup.Item, error)
	Await(ctx context.Context, template lookup.Template, least int) ([]lookup.Item, error)
	Watch(ctx context.Context, template lookup.Template) iter.Seq2[lookup.Event, error]
}

// An app is one run of the program: what all commands share.
type app struct {
	settings
	out *output
	// logger writes to stderr.
	logger *slog.Logger

	nodeOptions []func() ([]djinn.Option, error)
	// serverConfig gives what the flags of serve ask for.
	serverConfig func() (server.Config, error)
	joined       *djinn.Node
	mention      sync.Once
	// refuse ends the command's context, and makes a denial the command's error.
	refuse context.CancelCauseFunc
	// accepted says that cobra had no quarrel with the command line.
	accepted bool
}

// Run runs a command line and returns its exit status.
func Run(version string, args []string) int {
	release = version
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once

	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)

	a := &app{refuse: refuse}
	a.out = newOutput(os.Stdout, &a.json)
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.accepted {
		err = usageError(cmd, err)
	}
	if refusal := refusalOf(ctx); refusal != nil {
		err = refusal
	} else if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	if a.joined != nil {
		err = errors.Join(err, a.joined.Close())
	}
	return report(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "djinn",
		Short: "Find services on a LAN and let them work together, with no configuration",
		Long: `Djinn finds services on a LAN and lets them work together, with no configuration.

Exit status: 0 done, 1 nothing matched, 2 bad usage or input, 3 no server or store
in reach, 4 denied, 5 lease or lock lost, 6 anything else.`,
		Example: `  djinn serve                                              # on any one machine
  djinn register printer --port 631 Location.room=201 ppm=30
  djinn find printer 'ppm>=20' --addr`,
		Version:                    version(),
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			a.accepted = true
			return a.settle(cmd)
		},
	}
	a.declare(root.PersistentFlags())
	for _, declare := range globalFlags {
		if options := declare(a, root.PersistentFlags()); options != nil {
			a.nodeOptions = append(a.nodeOptions, options)
		}
	}
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		requireSubcommand(cmd)
		if cmd.Name() == "completion" {
			for _, shell := range cmd.Commands() {
				shell.Annotations = readsNoSettings
			}
		}
	}
	return root
}

// requireSubcommand makes a missing or misspelt subcommand an error. Cobra would print help and succeed.
func requireSubcommand(cmd *cobra.Command) {
	if cmd.Runnable() {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		problem := "a command is missing"
		if len(args) > 0 {
			problem = fmt.Sprintf("unknown command %q", args[0])
		}
		return usageError(cmd, fmt.Errorf("%s; the commands of %s are %s", problem, cmd.Name(), strings.Join(names, ", ")))
	}
	cmd.FParseErrWhitelist.UnknownFlags = true
}

// node joins the group on first use, and does not wait for a server. The node
// outlives an interrupt, so that commands can tidy up, and is closed when run ends.
func (a *app) node(ctx context.Context) (*djinn.Node, error) {
	if a.joined != nil {
		return a.joined, nil
	}
	options := a.joinOptions()
	for _, more := range a.nodeOptions {
		extra, err := more()
		if err != nil {
			return nil, err
		}
		options = append(options, extra...)
	}
	var err error
	a.joined, err = djinn.Join(context.WithoutCancel(ctx), options...)
	return a.joined, err
}

// note tells the user something on stderr.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "djinn:", display.Message(fmt.Sprintf(format, args...)))
}

// hangups delivers SIGHUP, in place of its ending the process, until ctx ends.
func hangups(ctx context.Context) <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	context.AfterFunc(ctx, func() { signal.Stop(signals) })
	return signals
}

// untilStopped is the result of a command that runs until it is interrupted, which is its normal end.
func untilStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
