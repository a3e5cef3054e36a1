// Package storecmd holds the commands that use and run a store.
package storecmd

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// Commands builds the commands. Each exported method gives the one of its name.
type Commands struct{ *cli.App }

func (c Commands) Space() *cobra.Command {
	return cli.Parent(&cobra.Command{
		Use:   "space",
		Short: "Share tuples and hand out work through a tuple space",
		Example: `  djinn space write render Job '{"frame":7}'
  djinn space work render Job --results Image -- ./render-frame
  djinn space take render Image --wait 1m`,
	}, c.spaceWrite(), allowNearest(c.spaceRead()), c.spaceTake(), c.spaceFetch(), c.spaceWork(),
		c.spaceClaims(), c.spaceDelayed(), c.spaceFailures(), c.spaceRetry(),
		c.spaceWatch(), allowNearest(c.spaceCount()), c.spaceList(), c.spaceDelete())
}

// A spaceQuery is the arguments SPACE [TUPLE-TYPE] [COND]...
type spaceQuery struct {
	node     *djinn.Node
	space    *space.Space
	template tuple.Template
}

func (c Commands) spaceQuery(ctx context.Context, args []string) (spaceQuery, error) {
	query, err := cli.ParseQuery(args[1:])
	template := query.Tuples()
	if err := cmp.Or(err, template.Err()); err != nil {
		return spaceQuery{}, err
	}
	node, err := c.Node(ctx)
	if err != nil {
		return spaceQuery{}, err
	}
	return spaceQuery{node, node.Space(args[0]), template}, nil
}

// onSpace makes a RunE of a command whose arguments are a spaceQuery.
func (c Commands) onSpace(run func(context.Context, spaceQuery) error) cli.RunE {
	return func(cmd *cobra.Command, args []string) error {
		query, err := c.spaceQuery(cmd.Context(), args)
		if err != nil {
			return err
		}
		if asked, _ := cmd.Flags().GetBool(nearestFlag); asked { // most commands have no such flag
			query.space = query.space.Nearest()
		}
		return run(cmd.Context(), query)
	}
}

const nearestFlag = "nearest"

// allowNearest gives a command that only reads the flag that onSpace obeys.
func allowNearest(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool(nearestFlag, false, "ask the store's nearest member, which needs no leader but may lag")
	return cmd
}

func (c Commands) printTuple(t tuple.Tuple) error {
	return c.Out.Record(t, t.Type(), string(t.FieldsJSON()))
}

func (c Commands) spaceCount() *cobra.Command {
	return &cobra.Command{
		Use:     "count SPACE [TUPLE-TYPE] [COND]...",
		Short:   "Count the tuples that match, leaving out those being worked on or delayed",
		Example: "  djinn space count render Job 'frame<100'",
		Args:    cobra.MinimumNArgs(1),
		RunE: c.onSpace(func(ctx context.Context, q spaceQuery) error {
			count, err := q.space.Count(ctx, q.template)
			if err != nil {
				return err
			}
			return c.Out.Record(shape.Count{Count: count}, strconv.Itoa(count))
		}),
	}
}

func (c Commands) spaceWatch() *cobra.Command {
	return &cobra.Command{
		Use:     "watch SPACE [TUPLE-TYPE] [COND]...",
		Short:   "Show each matching tuple that is written from now on",
		Example: "  djinn space watch render Image --json",
		Args:    cobra.MinimumNArgs(1),
		RunE: c.onSpace(func(ctx context.Context, q spaceQuery) error {
			c.MentionMissingServer(ctx)
			return cli.UntilStopped(ctx, c.watchSpace(ctx, q))
		}),
	}
}

func (c Commands) watchSpace(ctx context.Context, q spaceQuery) error {
	subscription, err := despiteOutages(ctx, func() (*space.Subscription[tuple.Tuple], error) { return q.space.Notify(ctx, q.template) })
	if err != nil {
		return err
	}
	defer subscription.Close()
	cli.Note("watching %s for %s", q.space.Name(), q.template)
	for event, err := range subscription.Events(ctx) {
		if errors.Is(err, events.ErrMissed) {
			cli.Note("%v", err)
			continue
		}
		if err == nil {
			err = c.printTuple(event.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// despiteOutages repeats attempt for as long as it finds no store.
func despiteOutages[T any](ctx context.Context, attempt func() (T, error)) (result T, err error) {
	for range backoff.Attempts(ctx, 10*time.Millisecond, time.Second) {
		if result, err = attempt(); cli.StatusOf(err) != cli.StatusUnreachable {
			return result, err
		}
	}
	if err == nil { // ctx had ended already, and only attempt can say what was missing.
		return attempt()
	}
	return result, err
}

func (c Commands) spaceList() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the spaces that hold anything or are waited on",
		Args:  cobra.NoArgs,
		RunE: cli.Listing(c.App, func(ctx context.Context, node *djinn.Node) ([]space.Info, error) {
			return node.Store().Spaces(ctx)
		}, "SPACE TUPLES CLAIMED WAITERS BYTES DELAYED VALUES", func(s space.Info) []string {
			return append([]string{s.Name}, collect.Map([]int{s.Tuples, s.Claimed, s.Waiters, s.Bytes, s.Delayed, s.Values}, strconv.Itoa)...)
		}),
	}
}

func (c Commands) spaceDelete() *cobra.Command {
	return &cobra.Command{
		Use:     "delete SPACE",
		Short:   "Remove every tuple and register of a space, claimed tuples included",
		Example: "  djinn space delete render.failed",
		Args:    cobra.ExactArgs(1),
		RunE:    c.onSpace(func(ctx context.Context, q spaceQuery) error { return q.space.Delete(ctx) }),
	}
}
