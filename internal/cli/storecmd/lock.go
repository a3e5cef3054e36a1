package storecmd

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
)

func (c Commands) Lock() *cobra.Command {
	var lease, wait, grace time.Duration
	cmd := &cobra.Command{
		Use:   "lock NAME [flags] -- CMD...",
		Short: "Run a command while holding a lock",
		Long: `Wait for the lock, run CMD, and unlock. CMD finds a fencing token in DJINN_FENCE,
higher than that of any earlier holder.

If the lock cannot be renewed, CMD's process group is killed a tenth of a lease
before the lock could pass to another, and the status is 5. Nothing is renewed
while the job is stopped, as by Ctrl-Z. If the whole machine is paused, only the
token protects.

After SIGTERM or Ctrl-C, the lock is kept until CMD's whole group has ended.`,
		Example: `  djinn lock scope -- ./measure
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
			lock, err := c.acquire(cmd.Context(), args[0], lease, wait)
			if err = explain(err); err != nil {
				return err
			}
			return runLocked(cmd.Context(), heldLock{lock, args[0], lease / 10}, child.Command{Args: command, Grace: grace})
		},
	}
	cmd.Flags().Var(cli.HolderLease(&lease), "lease", "how soon the lock is free if this process dies")
	cmd.Flags().Var(cli.Duration(&wait, leasing.Forever), "wait", "give up after this long; 0 tries once")
	cli.DeclareGrace(cmd.Flags(), &grace)
	return cmd
}

func (c Commands) acquire(ctx context.Context, name string, lease, wait time.Duration) (lock *space.Lock, err error) {
	node, err := c.Node(ctx)
	if err != nil {
		return nil, err
	}
	options := []space.Option{space.Lease(lease), space.As(network.From(ctx).Hostname())}
	if wait == 0 {
		lock, err = node.Store().TryLock(ctx, name, options...)
	} else {
		c.MentionMissingServer(ctx)
		waiting, cancel := cli.Within(ctx, wait)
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

// A heldLock has a margin: with two margins left of its lease the child is asked
// to end, and with one it is killed.
type heldLock struct {
	*space.Lock
	name   string
	margin time.Duration
}

func (l heldLock) safeFor() time.Duration { return l.Remaining() - 2*l.margin }

func (l heldLock) lost(cause error) error {
	return fault.Errorf(leasing.ErrExpired, "lost the lock %s: %v", l.name, cmp.Or(cause, errors.New("it could not be renewed in time")))
}

func runLocked(ctx context.Context, lock heldLock, command child.Command) error {
	ctx, stop := cli.UntilSignal(ctx, syscall.SIGHUP, syscall.SIGQUIT) // so that a late one does not prevent the unlocking
	defer stop()
	for lock.safeFor() <= 0 { // A lock that was granted late is about to be renewed.
		select {
		case <-lock.Done():
			return lock.lost(lock.Err())
		case <-time.After(lock.margin / 10):
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	command.Env = []string{"DJINN_FENCE=" + strconv.FormatUint(lock.Token(), 10)}
	process, err := child.Start(command)
	if err != nil {
		return err
	}
	if !lock.outlasts(process) {
		grace := lock.Remaining() - lock.margin
		if process.Overdue() {
			grace = 0
		}
		process.Stop(grace)
		return lock.lost(lock.Err())
	}
	unlocking, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookup.DefaultTimeout)
	defer cancel()
	if err := lock.Unlock(unlocking); errors.Is(err, leasing.ErrUnknownLease) {
		return lock.lost(err)
	} else if err != nil {
		cli.Note("the lock %s stays until its lease runs out: %v", lock.name, err)
	}
	return cli.EndLike(process.Wait())
}

// outlasts waits until process exits, and reports false as soon as the lock is no longer safe.
func (l heldLock) outlasts(process *child.Process) bool {
	for l.Err() == nil && l.safeFor() > 0 && !process.Overdue() {
		process.KillAfter(l.Remaining() - l.margin)
		select {
		case <-process.Done():
			return l.Remaining() > 0 && !process.Overdue() // This process may have been stopped.
		case <-l.Done():
		case <-time.After(min(l.safeFor(), l.margin)):
		}
	}
	return false
}
