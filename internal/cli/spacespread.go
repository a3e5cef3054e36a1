package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func spaceFetchCommand(a *app) *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "fetch SPACE [TUPLE-TYPE] [COND]...",
		Short: "Read from a spread space, and move the match to the first store",
		Long: `Print a tuple that matches, as read does, and move it to the first --store, so that
later reads find it there. With no match, the status is 1.

` + conditionHelp,
		Example: "  djinn space fetch render Scene --store west --store east",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.onSpace(func(ctx context.Context, q spaceQuery) error {
			found, err := q.fetch(ctx, wait)
			if statusOf(err) == statusNoMatch {
				return fault.Errorf(space.ErrNoMatch, "nothing in %s matches %s%s", q.space.Name(), q.template, a.nearMiss(ctx, q))
			} else if err != nil {
				return err
			}
			return a.out.tuple(found)
		}),
	}
	cmd.Flags().Var(newDuration(&wait, 0), "wait", "wait this long, or forever, for a server and a match")
	return cmd
}

func (q spaceQuery) fetch(ctx context.Context, wait time.Duration) (tuple.Tuple, error) {
	if wait == 0 {
		return q.space.TryFetch(ctx, q.template)
	}
	waiting, cancel := within(ctx, wait)
	defer cancel()
	return q.space.Fetch(waiting, q.template)
}

const nearestFlag = "nearest"

// allowNearest gives a command that only reads the flag that nearestIfAsked obeys.
func (*app) allowNearest(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool(nearestFlag, false, "ask the store's nearest member, which needs no leader but may lag")
	return cmd
}

func nearestIfAsked(cmd *cobra.Command, s *space.Space) *space.Space {
	if asked, _ := cmd.Flags().GetBool(nearestFlag); asked { // most commands have no such flag
		return s.Nearest()
	}
	return s
}
