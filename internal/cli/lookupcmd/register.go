package lookupcmd

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// childDelay is the longest that a missing server holds up the start of a registered child.
const childDelay = 200 * time.Millisecond

func (c Commands) Register() *cobra.Command {
	var s service
	var file string
	var detach bool
	var grace time.Duration
	cmd := &cobra.Command{
		Use:   "register TYPE [ATTR]... [flags] [-- CMD...]",
		Short: "Register a service, and keep it registered until stopped",
		Long: `Register a service and hold its lease until stopped, or until CMD exits. The item
is printed once it can be found: at a server or, with none in reach, at this process.
Its ID stays the same from run to run.

Attributes: ppm=30 (text), ppm:=30 (JSON), Location.room=201 (a field of a named tuple type).`,
		Example: `  djinn register printer --port 631 Location.room=201 ppm=30
  djinn register web --port 8000 --check tcp -- python3 -m http.server 8000
  djinn register postgres --port 5432 --check tcp --check-cmd 'pg_isready -q'
  djinn register scope --name bench-2 --advertise 10.0.0.9:5025 --detach
  djinn register --file services.toml      # many services; SIGHUP reads it again`,
	}
	flags := cmd.Flags()
	s.declare(flags)
	flags.BoolVar(&detach, "detach", false, "exit at once, and leave the item with the server until deregister or --lease")
	flags.StringVar(&file, "file", "", "register every [[service]] of a TOML `FILE`")
	cli.DeclareGrace(flags, &grace)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("file") {
			if err := aloneWithFile(cmd, args); err != nil {
				return cli.UsageError(cmd, err)
			}
			return c.registerFile(cmd.Context(), file)
		}
		args, command, err := cli.SplitCommand(cmd, args)
		switch {
		case err != nil:
			return err
		case len(args) == 0 || !cli.IsBareWord(args[0]):
			return cli.UsageError(cmd, errors.New("give the service's type first, as in: djinn register printer --port 631"))
		case detach && (len(s.checks)+len(s.checkCommands) > 0 || command != nil):
			return fault.Invalidf("--detach leaves nothing running here, so it cannot go with --check, --check-cmd or -- CMD")
		}
		s.typ = args[0]
		if s.attributes, err = tuple.ParseAttributes(args[1:]...); err != nil {
			return err
		}
		if _, err := s.validate(); err != nil {
			return fault.Invalidf("%w", err)
		}
		switch {
		case detach:
			return c.registerDetached(cmd.Context(), s)
		case command != nil:
			return c.registerBeside(cmd.Context(), s, child.Command{Args: command, Grace: grace})
		}
		return c.registerUntilStopped(cmd.Context(), s)
	}
	return cmd
}

func aloneWithFile(cmd *cobra.Command, args []string) (err error) {
	if len(args) > 0 {
		return fmt.Errorf("--file describes the services, so it cannot go with %q", args[0])
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "file" {
			err = fmt.Errorf("--file cannot go with --%s", flag.Name)
		}
	})
	return err
}

func (c Commands) registerUntilStopped(ctx context.Context, s service) error {
	ctx, stop := cli.UntilSignal(ctx, syscall.SIGHUP) // closing the terminal deregisters
	defer stop()
	held, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	h, err := c.hold(held, s, fail)
	if err != nil {
		return cli.UntilStopped(ctx, err)
	}
	defer h.close()
	<-held.Done()
	return cli.UntilStopped(ctx, context.Cause(held))
}

// registerBeside holds s for as long as command runs. Signals are the child's to act on.
func (c Commands) registerBeside(ctx context.Context, s service, command child.Command) error {
	signalled, stop := cli.UntilSignal(ctx, syscall.SIGHUP, syscall.SIGQUIT) // so that a late one does not prevent the deregistering
	defer stop()
	c.Timeout = min(c.Timeout, childDelay)
	held, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	defer context.AfterFunc(ctx, func() {
		if refusal := cli.RefusalOf(ctx); refusal != nil {
			fail(refusal)
		}
	})()
	h, err := c.hold(held, s, fail)
	if err != nil {
		return err
	}
	defer h.close()
	if signalled.Err() != nil {
		return signalled.Err()
	}
	began := time.Now()
	process, err := child.Start(command)
	if err != nil {
		h.closeBecause("could not start: " + err.Error())
		return err
	}
	select {
	case <-process.Done():
		ran := time.Since(began)
		h.closeBecause(exitDetail(process.Wait()))
		s.warnOfDaemon(ctx, command, process.Wait(), ran)
		return cli.EndLike(process.Wait())
	case <-held.Done():
		process.Stop(command.Grace)
		return context.Cause(held)
	}
}

func (c Commands) registerDetached(ctx context.Context, s service) error {
	node, err := c.Node(ctx)
	if err != nil {
		return err
	}
	if s.lease == leasing.Forever {
		s.lease = 0
	}
	item, err := node.RegisterDetached(ctx, s.item(ctx), s.lease, s.options()...)
	if err != nil {
		return err
	}
	return c.Out.Record(item, itemWords(item)...)
}
