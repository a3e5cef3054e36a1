package storecmd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// A worker runs a command for one claimed tuple after another.
type worker struct {
	spaceQuery
	command    []string
	lease      time.Duration
	grace      time.Duration
	results    string
	attempts   uint
	backoff    time.Duration
	name       string
	untilEmpty bool

	// done counts the tuples that it finished, failures its failed attempts, and givenUp the tuples that those moved aside.
	done, failures, givenUp int
}

func (c Commands) spaceWork() *cobra.Command {
	var w worker
	cmd := &cobra.Command{
		Use:   "work SPACE TUPLE-TYPE [COND]... [flags] -- CMD...",
		Short: "Run a command for each tuple, and lose none",
		Long: `Claim one tuple after another, and run CMD with its fields as JSON on stdin.

Status 0 removes the tuple. With --results, the last line that CMD printed, a JSON
object, is stored in the same step. Any other status, or the worker's death, puts
the tuple back. It is tried again after --backoff, which doubles each time. After
--attempts failures it moves to the space SPACE.failed, and "space failures" shows why.
CMD also gets DJINN_TUPLE_TYPE and DJINN_ATTEMPT.`,
		Example: `  djinn space work render Job --results Image -- ./render-frame
  djinn space work sums Pair --results Sum --until-empty -- jq -c '{sum: (.a + .b)}'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if args, w.command, err = cli.SplitCommand(cmd, args); err != nil {
				return err
			}
			if len(args) < 2 || !cli.IsBareWord(args[1]) || w.command == nil {
				return cli.UsageError(cmd, errors.New("give a space, a tuple type, and a command after --"))
			}
			if err := wire.CheckDelay(w.backoff); err != nil {
				return cli.UsageError(cmd, err)
			}
			ctx, stop := cli.UntilSignal(cmd.Context(), syscall.SIGHUP, syscall.SIGQUIT)
			defer stop()
			if w.spaceQuery, err = c.spaceQuery(ctx, args); err != nil {
				return err
			}
			c.MentionMissingServer(ctx)
			err = w.run(ctx)
			w.reportFailures(ctx)
			return cli.UntilStopped(ctx, err)
		},
	}
	flags := cmd.Flags()
	flags.Var(cli.HolderLease(&w.lease), "lease", "how soon the tuple comes back if this worker dies")
	flags.Var(cli.Text(&w.results, checkTupleType), "results", "store CMD's last line as a tuple of this `TUPLE-TYPE`")
	flags.UintVar(&w.attempts, "attempts", space.DefaultAttempts, "move a tuple aside after `N` failures; 0 never does")
	flags.Var(cli.Duration(&w.backoff, space.DefaultBackoff), "backoff", "hide a tuple this long after its first failure, and twice as long after each later one")
	flags.StringVar(&w.name, "as", "", "the worker's `NAME` in claims and failures (default PID@HOST)")
	flags.BoolVar(&w.untilEmpty, "until-empty", false, "exit once no match is left, nor delayed, nor being worked on by others")
	cli.DeclareGrace(flags, &w.grace)
	return cmd
}

func checkTupleType(typ string) error {
	_, err := tuple.New(typ, nil)
	return err
}

func (w *worker) run(ctx context.Context) error {
	next := w.space.Claim
	if w.untilEmpty {
		next = w.space.ClaimIfExists
	}
	for ctx.Err() == nil {
		claim, err := despiteOutages(ctx, func() (*space.Claim[tuple.Tuple], error) {
			return next(ctx, w.template, space.Lease(w.lease), space.Attempts(int(w.attempts)), space.Backoff(w.backoff), space.As(w.name))
		})
		if errors.Is(err, space.ErrNoMatch) {
			return nil
		}
		if err == nil {
			err = w.work(ctx, claim)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// work deals with one claim, and returns only errors that the next one would meet too.
func (w *worker) work(ctx context.Context, claim *space.Claim[tuple.Tuple]) error {
	errorsNeeded := claim.Attempt > 1 || w.attempts == 1 // for the record of the last attempt
	job, err := startJob(child.Command{
		Args:  w.command,
		Grace: w.grace,
		Env:   []string{"DJINN_TUPLE_TYPE=" + claim.Value.Type(), "DJINN_ATTEMPT=" + strconv.Itoa(claim.Attempt)},
	}, append(claim.Value.FieldsJSON(), '\n'), w.results != "", errorsNeeded)
	if err != nil {
		return err
	}
	select {
	case <-job.Done():
	case <-claim.Done():
		job.Stop(w.lease / 10)
		_, _ = job.finish() // another worker may have the tuple by now
		cli.Note("lost the claim on %.200s, and ended its command: %v", claim.Value, claim.Err())
		return nil
	}
	if job.Wait().Interrupted {
		<-ctx.Done() // The same signal ends it, but the command can be quicker.
	}
	results, err := w.resultsOf(job)
	var outputErr error
	if (err != nil || job.dropped) && child.StdoutIsBroken() {
		outputErr = cli.ExitStatus(128 + int(syscall.SIGPIPE))
	}
	if err != nil {
		if outputErr == nil { // Otherwise the tuple is not to blame, and closing the node releases it.
			w.giveBack(ctx, claim, err, job.lastErrors)
		}
		return outputErr
	}
	switch err := claim.Ack(context.WithoutCancel(ctx), results...); {
	case errors.Is(err, fault.ErrDenied):
		return err
	case errors.Is(err, fault.ErrInvalid), errors.Is(err, fault.ErrLimit):
		w.giveBack(ctx, claim, err, "")
	case err != nil:
		cli.Note("%.200s was not confirmed as done, and may be worked on again: %v", claim.Value, err)
	default:
		w.done++
	}
	return outputErr
}

// resultsOf returns what to store for a job that has exited, or why it failed.
func (w *worker) resultsOf(job *job) ([]any, error) {
	lastLine, err := job.finish()
	switch {
	case err != nil || w.results == "":
		return nil, err
	case lastLine == nil:
		return nil, errors.New("--results needs a JSON object on the last line, and the command printed nothing")
	}
	result, err := tuple.FromJSON(w.results, lastLine)
	if err != nil {
		return nil, fmt.Errorf("--results needs a JSON object on the last line, not %.80q: %w", lastLine, err)
	}
	return []any{result}, nil
}

// giveBack counts a failed attempt, unless the command failed because we were told to stop.
func (w *worker) giveBack(ctx context.Context, claim *space.Claim[tuple.Tuple], cause error, stderr string) {
	if ctx.Err() != nil {
		return // closing the node releases it
	}
	recorded := cause
	if stderr != "" {
		recorded = fmt.Errorf("%w: %s", cause, stderr)
	}
	w.failures++
	switch delay, err := claim.FailWith(context.WithoutCancel(ctx), recorded); {
	case err == nil && w.attempts > 0 && claim.Attempt >= int(w.attempts):
		w.givenUp++
		cli.Note("%.200s failed attempt %d, and moved to %s.failed: %v", claim.Value, claim.Attempt, w.space.Name(), cause)
	case delay > 0:
		cli.Note("%.200s failed attempt %d: %v; the next is in %v", claim.Value, claim.Attempt, cause, delay)
	default:
		cli.Note("%.200s failed attempt %d: %v", claim.Value, claim.Attempt, cause)
		// The pause keeps a tuple that always fails from keeping a processor busy. The caller sees if ctx ends.
		_ = wake.After(ctx, min(time.Duration(claim.Attempt)*10*time.Millisecond, time.Second))
	}
}

// reportFailures says what failed here, and what matches among the failures of all workers. It is silent if nothing did.
func (w *worker) reportFailures(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cli.HintTime)
	defer cancel()
	aside, _ := w.failed().Count(ctx, w.template) // the report can do without
	if w.failures > 0 || aside > 0 {
		cli.Note("this worker: %d done, %d failed for good, %s", w.done, w.givenUp, cli.Counted(w.failures, "failed attempt"))
	}
	if name := w.space.Name(); aside > 0 {
		cli.Note("%s.failed holds %s: see 'djinn space failures %s' and 'djinn space retry %s'", name, cli.Counted(aside, "such tuple"), name, name)
	}
}
