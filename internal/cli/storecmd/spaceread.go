package storecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// retrieving completes a command that looks for a tuple, and that says why if there is none.
func (c Commands) retrieving(cmd *cobra.Command, run func(ctx context.Context, q spaceQuery, wait time.Duration) error) *cobra.Command {
	var wait time.Duration
	cmd.Flags().Var(cli.Duration(&wait, 0), "wait", "wait this long, or forever, for a server and a match")
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.RunE = c.onSpace(func(ctx context.Context, q spaceQuery) error {
		err := run(ctx, q, wait)
		if cli.StatusOf(err) == cli.StatusNoMatch {
			return fault.Errorf(space.ErrNoMatch, "nothing in %s matches %s%s", q.space.Name(), q.template, q.nearMiss(ctx))
		}
		return err
	})
	return cmd
}

// retrievingAll is retrieving for a command that also takes --all.
func (c Commands) retrievingAll(cmd *cobra.Command, run func(ctx context.Context, q spaceQuery, wait time.Duration, all bool) error) *cobra.Command {
	all := cmd.Flags().Bool("all", false, "every match that is there, not just the oldest")
	return c.retrieving(cmd, func(ctx context.Context, q spaceQuery, wait time.Duration) error { return run(ctx, q, wait, *all) })
}

// tryOrWait chooses between the form of an operation that answers at once and the one that blocks, and bounds the second by wait.
func tryOrWait[F any](ctx context.Context, wait time.Duration, try, block F) (F, context.Context, context.CancelFunc) {
	if wait == 0 {
		return try, ctx, func() {}
	}
	ctx, cancel := cli.Within(ctx, wait)
	return block, ctx, cancel
}

func (c Commands) spaceRead() *cobra.Command {
	return c.retrievingAll(&cobra.Command{
		Use:   "read SPACE [TUPLE-TYPE] [COND]...",
		Short: "Print the oldest tuple that matches, and leave it there",
		Long:  "Print the oldest tuple that matches, and leave it there. With none, the status is 1.\n\n" + cli.ConditionHelp,
		Example: `  djinn space read render Job 'frame<100'
  djinn space read render --all --json > render.jsonl`,
	}, c.readTuples)
}

func (c Commands) readTuples(ctx context.Context, q spaceQuery, wait time.Duration, all bool) error {
	read, waiting, cancel := tryOrWait(ctx, wait, q.space.TryRead, q.space.Read)
	defer cancel()
	first, err := read(waiting, q.template)
	if err != nil {
		return err
	}
	if name, ok := strings.CutSuffix(q.space.Name(), wire.FailedSuffix); ok && cli.IsTerminal(os.Stdout) {
		defer cli.Note("'djinn space failures %s' shows why each failed", name)
	}
	printed := false
	if all {
		for t, err := range q.space.Contents(ctx, q.template) {
			if printed = true; err == nil {
				err = c.printTuple(t)
			}
			if err != nil {
				return err
			}
		}
	}
	if printed {
		return nil
	}
	return c.printTuple(first)
}

func (c Commands) spaceFetch() *cobra.Command {
	return c.retrieving(&cobra.Command{
		Use:   "fetch SPACE [TUPLE-TYPE] [COND]...",
		Short: "Read from a spread space, and move the match to the first store",
		Long: `Print a tuple that matches, as read does, and move it to the first --store, so that
later reads find it there. With no match, the status is 1.

` + cli.ConditionHelp,
		Example: "  djinn space fetch render Scene --store west --store east",
	}, func(ctx context.Context, q spaceQuery, wait time.Duration) error {
		fetch, waiting, cancel := tryOrWait(ctx, wait, q.space.TryFetch, q.space.Fetch)
		defer cancel()
		found, err := fetch(waiting, q.template)
		if err != nil {
			return err
		}
		return c.printTuple(found)
	})
}

func (c Commands) spaceTake() *cobra.Command {
	return c.retrievingAll(&cobra.Command{
		Use:   "take SPACE [TUPLE-TYPE] [COND]...",
		Short: "Print the oldest tuple that matches as JSON, and remove it",
		Long: `Print the oldest tuple that matches as JSON, and remove it. It is only removed
once it has been written to stdout. With no match, the status is 1.

` + cli.ConditionHelp,
		Example: `  djinn space take render Image --wait forever
  djinn space take render Image --all > images.jsonl`,
	}, c.takeTuples)
}

func (c Commands) takeTuples(ctx context.Context, q spaceQuery, wait time.Duration, all bool) error {
	signal.Ignore(syscall.SIGPIPE) // so that a closed pipe is an error, and the tuple goes back at once
	next, waiting, cancel := tryOrWait(ctx, wait, q.space.TryClaim, q.space.Claim)
	defer cancel()
	claim, err := next(waiting, q.template, space.Attempts(0)) // A taker's death says nothing against the tuple.
	if err != nil {
		return err
	}
	if err := c.Out.JSON(claim.Value); err != nil {
		return fmt.Errorf("the tuple stays in the space: %w", err) // closing the node releases it
	}
	if err := claim.Ack(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("the tuple was printed, but may still be in the space: %w", err)
	}
	if !all {
		return nil
	}
	// Stopping at a count lets the command end while others keep writing.
	left, err := q.space.Count(ctx, q.template)
	for err == nil && left > 0 && ctx.Err() == nil {
		var taken int
		if taken, err = c.takeBatch(context.WithoutCancel(ctx), q, min(left, takeBatchSize)); errors.Is(err, space.ErrNoMatch) {
			return nil
		}
		left -= taken
	}
	return cmp.Or(err, ctx.Err())
}

const (
	// takeBatchSize is the most tuples that "take --all" prints before it confirms their removal.
	takeBatchSize = 256
	// takeBatchWait ends the wait for tuples that were counted, but that another taker got first.
	takeBatchWait = 3 * time.Second
)

// takeBatch takes in a transaction, which commits once the tuples are printed.
func (c Commands) takeBatch(ctx context.Context, q spaceQuery, most int) (taken int, err error) {
	err = q.node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
		waiting, cancel := context.WithTimeout(ctx, takeBatchWait)
		defer cancel()
		tuples, err := q.space.In(tx).TakeBatch(waiting, most, q.template)
		if errors.Is(err, space.ErrNoMatch) { // The time may have gone on a long search.
			var next tuple.Tuple
			if next, err = q.space.In(tx).TryTake(ctx, q.template); err == nil {
				tuples = append(tuples, next)
			}
		}
		if taken = len(tuples); err != nil {
			return err
		}
		return cli.PrintJSON(c.Out, tuples)
	})
	if err != nil && taken > 0 {
		err = fmt.Errorf("the last %s may still be in the space: %w", cli.Counted(taken, "tuple"), err)
	}
	return taken, err
}

// nearMiss returns a line to add to the report that nothing matched, or "".
func (q spaceQuery) nearMiss(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, cli.HintTime)
	defer cancel()
	for entry, err := range space.Delayed(ctx, q.space, q.template) {
		if err == nil {
			return "\na match is delayed until " + dateCell(entry.Due)
		}
	}
	typ := q.template.Type()
	if t, err := q.space.TryRead(ctx, tuple.Type(typ)); err == nil {
		sample := []tuple.Tuple{t}
		if meant, ok := shape.AsVersions(q.template); ok {
			if missed, err := q.space.TryRead(ctx, meant); err == nil {
				sample = append(sample, missed)
			}
		}
		return cli.FieldHint(q.template.Conditions(), sample)
	}
	t, err := q.space.TryRead(ctx, tuple.Template{})
	if err != nil {
		return q.spaceHint(ctx, q.space.Name())
	}
	if _, isField := t.Get(typ); isField {
		return fmt.Sprintf("\n%q is a field, not a tuple type; %s", typ, cli.QuotingHint(typ))
	}
	if meant, ok := suggest.Closest(typ, []string{t.Type()}); ok && meant != typ {
		return fmt.Sprintf("\nno tuple has the type %q; did you mean %q?", typ, meant)
	}
	return ""
}

// spaceHint returns a line that names a space in use whose name is close to that of an empty one, or "".
func (q spaceQuery) spaceHint(ctx context.Context, name string) string {
	spaces, _ := q.node.Store().Spaces(ctx) // the message can do without
	var names []string
	for _, s := range spaces {
		if s.Tuples > 0 {
			names = append(names, s.Name)
		}
	}
	if meant, ok := suggest.Closest(name, names); ok && meant != name {
		return fmt.Sprintf("\nthe space %q is empty; did you mean %q?", name, meant)
	}
	return ""
}
