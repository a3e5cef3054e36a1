package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// A retrieval is the flags of read and take.
type retrieval struct {
	wait time.Duration
	all  bool
}

func (a *app) retrieving(cmd *cobra.Command, run func(context.Context, spaceQuery, retrieval) error) *cobra.Command {
	var r retrieval
	cmd.Flags().Var(newDuration(&r.wait, 0), "wait", "wait this long, or forever, for a server and a match")
	cmd.Flags().BoolVar(&r.all, "all", false, "every match that is there, not just the oldest")
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.RunE = a.onSpace(func(ctx context.Context, q spaceQuery) error {
		err := run(ctx, q, r)
		if statusOf(err) == statusNoMatch {
			return fault.Errorf(space.ErrNoMatch, "nothing in %s matches %s%s", q.space.Name(), q.template, a.nearMiss(ctx, q))
		}
		return err
	})
	return cmd
}

func spaceReadCommand(a *app) *cobra.Command {
	return a.retrieving(&cobra.Command{
		Use:   "read SPACE [TUPLE-TYPE] [COND]...",
		Short: "Print the oldest tuple that matches, and leave it there",
		Long:  "Print the oldest tuple that matches, and leave it there. With none, the status is 1.\n\n" + conditionHelp,
		Example: `  djinn space read render Job 'frame<100'
  djinn space read render --all --json > render.jsonl`,
	}, a.readTuples)
}

func (a *app) readTuples(ctx context.Context, q spaceQuery, r retrieval) error {
	var first tuple.Tuple
	var err error
	if r.wait > 0 {
		waiting, cancel := within(ctx, r.wait)
		defer cancel()
		first, err = q.space.Read(waiting, q.template)
	} else {
		first, err = q.space.TryRead(ctx, q.template)
	}
	if err != nil {
		return err
	}
	printed := false
	if r.all {
		for t, err := range q.space.Contents(ctx, q.template) {
			if printed = true; err == nil {
				err = a.out.tuple(t)
			}
			if err != nil {
				return err
			}
		}
	}
	if printed {
		return nil
	}
	return a.out.tuple(first)
}

func spaceTakeCommand(a *app) *cobra.Command {
	return a.retrieving(&cobra.Command{
		Use:   "take SPACE [TUPLE-TYPE] [COND]...",
		Short: "Print the oldest tuple that matches as JSON, and remove it",
		Long: `Print the oldest tuple that matches as JSON, and remove it. It is only removed
once it has been written to stdout. With no match, the status is 1.

` + conditionHelp,
		Example: `  djinn space take render Image --wait forever
  djinn space take render Image --all > images.jsonl`,
	}, a.takeTuples)
}

func (a *app) takeTuples(ctx context.Context, q spaceQuery, r retrieval) error {
	signal.Ignore(syscall.SIGPIPE) // so that a closed pipe is an error, and the tuple goes back at once
	claim, err := q.claim(ctx, r.wait)
	if err != nil {
		return err
	}
	if err := a.out.json(claim.Value); err != nil {
		return fmt.Errorf("the tuple stays in the space: %w", err) // closing the node releases it
	}
	if err := claim.Ack(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("the tuple was printed, but may still be in the space: %w", err)
	}
	if !r.all {
		return nil
	}
	// Stopping at a count lets the command end while others keep writing.
	left, err := q.space.Count(ctx, q.template)
	for err == nil && left > 0 && ctx.Err() == nil {
		var taken int
		if taken, err = a.takeBatch(context.WithoutCancel(ctx), q, min(left, takeBatchSize)); errors.Is(err, space.ErrNoMatch) {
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
func (a *app) takeBatch(ctx context.Context, q spaceQuery, most int) (taken int, err error) {
	err = a.joined.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
		waiting, cancel := context.WithTimeout(ctx, takeBatchWait)
		defer cancel()
		tuples, err := q.space.In(tx).TakeBatch(waiting, most, q.template)
		if taken = len(tuples); err != nil {
			return err
		}
		return printJSON(a.out, tuples)
	})
	if err != nil && taken > 0 {
		err = fmt.Errorf("the last %s may still be in the space: %w", counted(taken, "tuple"), err)
	}
	return taken, err
}

// claim is for a taker, whose death says nothing against the tuple and so never moves it aside.
func (q spaceQuery) claim(ctx context.Context, wait time.Duration) (*space.Claim[tuple.Tuple], error) {
	if wait == 0 {
		return q.space.TryClaim(ctx, q.template, space.Attempts(0))
	}
	waiting, cancel := within(ctx, wait)
	defer cancel()
	return q.space.Claim(waiting, q.template, space.Attempts(0))
}

// nearMiss returns a line to add to the report that nothing matched, or "".
func (a *app) nearMiss(ctx context.Context, q spaceQuery) string {
	ctx, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	typ := q.template.Type()
	if t, err := q.space.TryRead(ctx, tuple.Type(typ)); err == nil {
		return fieldHint(q.template.Conditions(), []tuple.Tuple{t})
	}
	t, err := q.space.TryRead(ctx, tuple.Template{})
	if err != nil {
		return a.spaceHint(ctx, q.space.Name())
	}
	if _, isField := t.Get(typ); isField {
		return fmt.Sprintf("\n%q is a field, not a tuple type; %s", typ, quotingHint(typ))
	}
	if meant, ok := suggest.Closest(typ, []string{t.Type()}); ok && meant != typ {
		return fmt.Sprintf("\nno tuple has the type %q; did you mean %q?", typ, meant)
	}
	return ""
}

// spaceHint returns a line that names a space in use whose name is close to that of an empty one, or "".
func (a *app) spaceHint(ctx context.Context, name string) string {
	spaces, _ := a.joined.Store().Spaces(ctx) // the message can do without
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
