package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/djinn/djinn/internal/fault"
	"github.com/djinn/djinn/internal/suggest"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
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
			return fault.Errorf(space.ErrNoMatch, "nothing in %s matches %s%s", q.space.Name(), q.template, q.nearMiss(ctx))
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

// acksInFlight lets acknowledgements share the log's writes with the claims that follow them.
const acksInFlight = 16

func (a *app) takeTuples(ctx context.Context, q spaceQuery, r retrieval) error {
	signal.Ignore(syscall.SIGPIPE) // so that a closed pipe is an error, and the tuple goes back at once
	var acks errgroup.Group
	acks.SetLimit(acksInFlight)
	take := func(wait time.Duration) error {
		claim, err := q.claim(ctx, wait)
		if err != nil {
			return err
		}
		if err := a.out.json(claim.Value); err != nil {
			return fmt.Errorf("the tuple stays in the space: %w", err) // closing the node releases it
		}
		acks.Go(func() error { return claim.Ack(context.WithoutCancel(ctx)) })
		return nil
	}
	err := take(r.wait)
	if err == nil && r.all {
		// Stopping at a count lets the command end while others keep writing.
		var left int
		for left, err = q.space.Count(ctx, q.template); err == nil && left > 0; left-- {
			err = take(0)
		}
		if errors.Is(err, space.ErrNoMatch) {
			err = nil
		}
	}
	if ackErr := acks.Wait(); ackErr != nil {
		return errors.Join(err, fmt.Errorf("a tuple that was printed may still be in the space: %w", ackErr))
	}
	return err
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
func (q spaceQuery) nearMiss(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	typ := q.template.Type()
	if t, err := q.space.TryRead(ctx, tuple.Type(typ)); err == nil {
		return fieldHint(q.template.Conditions(), []tuple.Tuple{t})
	}
	t, err := q.space.TryRead(ctx, tuple.Template{})
	if err != nil {
		return ""
	}
	if _, isField := t.Get(typ); isField {
		return fmt.Sprintf("\n%q is a field, not a tuple type; %s", typ, quotingHint(typ))
	}
	if meant, ok := suggest.Closest(typ, []string{t.Type()}); ok && meant != typ {
		return fmt.Sprintf("\nno tuple has the type %q; did you mean %q?", typ, meant)
	}
	return ""
}
