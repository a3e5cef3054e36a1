package cli

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func init() {
	commands = append(commands, spaceCommand)
	statusErrors[statusNoMatch] = append(statusErrors[statusNoMatch], space.ErrNoMatch)
	statusErrors[statusUnreachable] = append(statusErrors[statusUnreachable], space.ErrNoStore)
}

func spaceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "space",
		Short: "Share tuples and hand out work through a tuple space",
		Example: `  djinn space write render Job '{"frame":7}'
  djinn space work render Job --results Image -- ./render-frame
  djinn space take render Image --wait 1m`,
	}
	cmd.AddCommand(spaceWriteCommand(a), a.allowNearest(spaceReadCommand(a)), spaceTakeCommand(a), spaceFetchCommand(a), spaceWorkCommand(a),
		spaceWatchCommand(a), a.allowNearest(spaceCountCommand(a)), spaceListCommand(a), spaceDeleteCommand(a))
	return cmd
}

// A spaceQuery is the arguments SPACE [TUPLE-TYPE] [COND]...
type spaceQuery struct {
	space    *space.Space
	template tuple.Template
}

func (a *app) spaceQuery(ctx context.Context, args []string) (spaceQuery, error) {
	typ, conditions, err := parseQuery(args[1:])
	if err != nil {
		return spaceQuery{}, err
	}
	template := tuple.Type(typ).And(conditions...)
	if err := template.Err(); err != nil {
		return spaceQuery{}, err
	}
	node, err := a.node(ctx)
	if err != nil {
		return spaceQuery{}, err
	}
	return spaceQuery{node.Space(args[0]), template}, nil
}

// onSpace makes a RunE of a command whose arguments are a spaceQuery.
func (a *app) onSpace(run func(context.Context, spaceQuery) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		query, err := a.spaceQuery(cmd.Context(), args)
		if err != nil {
			return err
		}
		query.space = nearestIfAsked(cmd, query.space)
		return run(cmd.Context(), query)
	}
}

// A holderLease is the flag for a lease that only its running out can take from a dead holder.
type holderLease struct{ leaseValue }

func (v holderLease) Set(text string) error {
	if text == "forever" {
		return errors.New("it would never be free again if this process died; a shorter lease is renewed for as long as the command runs")
	}
	return v.leaseValue.Set(text)
}

func (o *output) tuple(t tuple.Tuple) error { return o.record(t, t.Type(), string(t.FieldsJSON())) }

func spaceCountCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "count SPACE [TUPLE-TYPE] [COND]...",
		Short:   "Count the tuples that match, leaving out those being worked on",
		Example: "  djinn space count render Job 'frame<100'",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onSpace(func(ctx context.Context, q spaceQuery) error {
			count, err := q.space.Count(ctx, q.template)
			if err != nil {
				return err
			}
			return a.out.record(map[string]int{"count": count}, strconv.Itoa(count))
		}),
	}
}

func spaceWatchCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "watch SPACE [TUPLE-TYPE] [COND]...",
		Short:   "Show each matching tuple that is written from now on",
		Example: "  djinn space watch render Image --json",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onSpace(func(ctx context.Context, q spaceQuery) error {
			a.mentionMissingServer(ctx, a.joined)
			return untilStopped(ctx, a.watchSpace(ctx, q))
		}),
	}
}

func (a *app) watchSpace(ctx context.Context, q spaceQuery) error {
	subscription, err := despiteOutages(ctx, func() (*space.Subscription[tuple.Tuple], error) { return q.space.Notify(ctx, q.template) })
	if err != nil {
		return err
	}
	defer subscription.Close()
	note("watching %s for %s", q.space.Name(), q.template)
	for event, err := range subscription.Events(ctx) {
		if errors.Is(err, events.ErrMissed) {
			note("%v", err)
			continue
		}
		if err == nil {
			err = a.out.tuple(event.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// despiteOutages repeats attempt for as long as it finds no store.
func despiteOutages[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	pauses := backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
	for {
		result, err := attempt()
		if statusOf(err) != statusUnreachable || pauses.Wait(ctx, nil) != nil {
			return result, err
		}
	}
}

func spaceListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the spaces that hold tuples or are waited on",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := a.node(cmd.Context())
			if err != nil {
				return err
			}
			spaces, err := node.Store().Spaces(cmd.Context())
			if err != nil {
				return err
			}
			return printList(a.out, spaces, []string{"SPACE", "TUPLES", "CLAIMED", "WAITERS", "BYTES"}, func(s space.Info) []string {
				return []string{s.Name, strconv.Itoa(s.Tuples), strconv.Itoa(s.Claimed), strconv.Itoa(s.Waiters), strconv.Itoa(s.Bytes)}
			})
		},
	}
}

func spaceDeleteCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "delete SPACE",
		Short:   "Remove every tuple and register of a space, claimed tuples included",
		Example: "  djinn space delete render.failed",
		Args:    cobra.ExactArgs(1),
		RunE:    a.onSpace(func(ctx context.Context, q spaceQuery) error { return q.space.Delete(ctx) }),
	}
}
