package storecmd

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// Tables cut tuples and errors to these sizes. With --json they are whole.
const shownTuple, shownError = 80, 160

type entryLister func(context.Context, *space.Space, ...tuple.Template) iter.Seq2[space.Entry, error]

// listingEntries completes a command that prints the entries that list gives.
func (c Commands) listingEntries(cmd *cobra.Command, list entryLister, header string, row func(space.Entry) []string) *cobra.Command {
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.RunE = c.onSpace(func(ctx context.Context, q spaceQuery) error {
		var entries []space.Entry
		for entry, err := range list(ctx, q.space, q.template) {
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		return cli.PrintList(c.Out, entries, header, row)
	})
	return cmd
}

func tupleCell(e space.Entry) string {
	return wire.Clip(e.Tuple.Type()+" "+string(e.Tuple.FieldsJSON()), shownTuple)
}

func errorCell(e space.Entry) string {
	return wire.Clip(strings.Join(strings.Fields(e.Failure.Error), " "), shownError)
}

func attemptsCell(e space.Entry) string {
	if e.Failure.Attempts == 0 {
		return ""
	}
	return strconv.Itoa(e.Failure.Attempts)
}

func dateCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func (c Commands) spaceClaims() *cobra.Command {
	return c.listingEntries(&cobra.Command{
		Use:     "claims SPACE [TUPLE-TYPE] [COND]...",
		Short:   "Show who works on what",
		Example: "  djinn space claims render",
	}, space.Claims, "WORKER SINCE ATTEMPT TUPLE", func(e space.Entry) []string {
		return []string{e.Worker, dateCell(e.Since), strconv.Itoa(e.Attempt), tupleCell(e)}
	})
}

func (c Commands) spaceDelayed() *cobra.Command {
	return c.listingEntries(&cobra.Command{
		Use:     "delayed SPACE [TUPLE-TYPE] [COND]...",
		Short:   "Show the tuples that are scheduled, or wait to be tried again",
		Example: "  djinn space delayed render",
	}, space.Delayed, "DUE FAILURES TUPLE ERROR", func(e space.Entry) []string {
		return []string{dateCell(e.Due), attemptsCell(e), tupleCell(e), errorCell(e)}
	})
}

// ofOrigin lets a command about the failures of SPACE take SPACE.failed too.
func ofOrigin(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args[0] = strings.TrimSuffix(args[0], wire.FailedSuffix)
		return run(cmd, args)
	}
	return cmd
}

func (c Commands) spaceFailures() *cobra.Command {
	return ofOrigin(c.listingEntries(&cobra.Command{
		Use:   "failures SPACE [TUPLE-TYPE] [COND]...",
		Short: "Show the tuples that have moved to SPACE.failed, and why",
		Example: `  djinn space failures render
  djinn space failures render Job frame=7 --json | jq -r .failure.error`,
	}, space.Failures, "FAILED WORKER ATTEMPTS TUPLE ERROR", func(e space.Entry) []string {
		return []string{dateCell(e.Failure.Time), e.Failure.Worker, attemptsCell(e), tupleCell(e), errorCell(e)}
	}))
}

func (c Commands) spaceRetry() *cobra.Command {
	return ofOrigin(&cobra.Command{
		Use:   "retry SPACE [TUPLE-TYPE] [COND]...",
		Short: "Move failures from SPACE.failed back, to be tried afresh",
		Long: `Move the tuples of SPACE.failed that match back to SPACE, all or none. They join the end
of the queue, with no attempts counted. With no match, the status is 1.

` + cli.ConditionHelp,
		Example: "  djinn space retry render\n  djinn space retry render Job 'frame<100'",
		Args:    cobra.MinimumNArgs(1),
		RunE: c.onSpace(func(ctx context.Context, q spaceQuery) error {
			moved, err := space.Retry(ctx, q.space, q.template)
			failed := q.failed()
			switch {
			case err != nil:
				return err
			case moved == 0:
				return fault.Errorf(space.ErrNoMatch, "nothing in %s matches %s", failed.Name(), q.template)
			}
			return c.Out.Record(shape.Count{Count: moved}, fmt.Sprintf("moved %s from %s to %s", cli.Counted(moved, "tuple"), failed.Name(), q.space.Name()))
		}),
	})
}

// failed returns the space of q's failures.
func (q spaceQuery) failed() *space.Space { return q.node.Space(q.space.Name() + wire.FailedSuffix) }
