package storecmd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
)

func (c Commands) Lock() *cobra.Command {
	var flags holderFlags
	cmd := &cobra.Command{
		Use:   "lock NAME [flags] -- CMD...",
		Short: "Run a command while holding a lock",
		Long: `Wait for the lock, run CMD, and unlock. CMD finds a fencing token in DJINN_FENCE,
higher than that of any earlier holder. While it waits, it says on stderr for whom.

If the lock cannot be renewed, CMD's process group is killed a tenth of a lease
before the lock could pass to another, and the status is 5. Nothing is renewed
while the job is stopped, as by Ctrl-Z. If the whole machine is paused, only the
token protects. After 'djinn unlock', CMD gets SIGTERM, and the status is 5 too.

After SIGTERM or Ctrl-C, the lock is kept until CMD's whole group has ended.`,
		Example: `  djinn lock scope --as nightly-ci -- ./measure
  djinn lock nightly --wait 0 -- ./backup      # status 1 if another holds it`,
		RunE: func(cmd *cobra.Command, args []string) error {
			args, command, err := cli.SplitCommand(cmd, args)
			if err != nil {
				return err
			}
			if len(args) != 1 || command == nil {
				return cli.UsageError(cmd, errors.New("give one name, and a command after --"))
			}
			explain := cli.WatchKeyboard()
			lock, err := c.acquire(cmd.Context(), args[0], flags)
			if err = explain(err); err != nil {
				return err
			}
			return runLocked(cmd.Context(), heldLock{lock, lock.Unlock, "the lock " + args[0], flags.lease / 10}, child.Command{Args: command, Grace: flags.grace})
		},
	}
	flags.declare(cmd.Flags(), "the lock is", "this host's")
	return cmd
}

// holderFlags are those of a command that waits for locks and holds them.
type holderFlags struct {
	as                 string
	lease, wait, grace time.Duration
}

func (f *holderFlags) declare(flags *pflag.FlagSet, heldIs, defaultName string) {
	flags.StringVar(&f.as, "as", "", "the `NAME` that others see (default "+defaultName+")")
	flags.Var(cli.HolderLease(&f.lease), "lease", "how soon "+heldIs+" free if this process dies")
	flags.Var(cli.Duration(&f.wait, leasing.Forever), "wait", "give up after this long; 0 tries once")
	cli.DeclareGrace(flags, &f.grace)
}

func notePlace(place space.Place) {
	if place.Number == 0 {
		cli.Note("waiting: %s", place.Reason)
	} else {
		cli.Note("waiting, number %d in line: %s", place.Number, place.Reason)
	}
}

func (c Commands) acquire(ctx context.Context, name string, flags holderFlags) (lock *space.Lock, err error) {
	node, err := c.Node(ctx)
	if err != nil {
		return nil, err
	}
	options := []space.Option{space.Lease(flags.lease), space.As(cmp.Or(flags.as, network.From(ctx).Hostname())), space.OnWait(notePlace)}
	if flags.wait == 0 {
		lock, err = node.Store().TryLock(ctx, name, options...)
	} else {
		c.MentionMissingServer(ctx)
		mentionOwnHolder(ctx, node.Store(), name)
		waiting, cancel := cli.Within(ctx, flags.wait)
		defer cancel()
		lock, err = despiteOutages(waiting, func() (*space.Lock, error) { return node.Lock(waiting, name, options...) })
	}
	if errors.Is(err, space.ErrLocked) {
		asking, cancel := context.WithTimeout(ctx, cli.HintTime)
		defer cancel()
		holder, _ := node.Store().Holder(asking, name) // the message can do without
		return nil, fault.Errorf(space.ErrLocked, "the lock %s is held by %s", name, cmp.Or(holder.Name, "another"))
	}
	return lock, err
}

// mentionOwnHolder only warns, since a job may start the lock's next holder in the background.
func mentionOwnHolder(ctx context.Context, store *space.Store, name string) {
	enclosing := client.Enclosing(ctx)
	if len(enclosing) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, cli.HintTime)
	defer cancel()
	if holder, err := store.Holder(ctx, name); err == nil && slices.Contains(enclosing, holder.Token) {
		cli.Note("%s is held by the job that this command is part of; if the job waits for this command, neither will ever end", name)
	}
}
