package storecmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

const (
	// writeBatchLines is the most lines that share one write.
	writeBatchLines = 1024
	// writeBatchBytes ends a batch early, so that with one more tuple it still fits in an operation.
	writeBatchBytes = 1 << 20
)

func (c Commands) spaceWrite() *cobra.Command {
	var lease time.Duration
	cmd := &cobra.Command{
		Use:   "write SPACE [TUPLE-TYPE [JSON]]",
		Short: "Write a tuple, or one for each line of stdin",
		Long: `Write a tuple whose fields are a JSON object. With no JSON, write one for each
line of stdin. With no TUPLE-TYPE either, each line is a whole tuple, as
"read --json" prints it. A bad line stops the command; those before it are written.`,
		Example: `  djinn space write render Job '{"frame":7}'
  seq 100 | sed 's/.*/{"frame":&}/' | djinn space write render Job
  djinn space write render < render.jsonl`,
		Args: cobra.RangeArgs(1, 3),
	}
	cmd.RunE = c.WithNode(func(_ context.Context, node *djinn.Node, args []string) error {
		into := node.Space(args[0])
		return writeTuples(cmd, args[1:], func(ctx context.Context, tuples []tuple.Tuple) error {
			if lease == leasing.Forever {
				return into.Write(ctx, tuples...)
			}
			_, err := into.WriteLeased(ctx, lease, tuples...)
			return err
		})
	})
	cmd.Flags().Var(cli.Lease(&lease, leasing.Forever), "lease", "let each tuple vanish after this long")
	return cmd
}

// writeTuples gives store the tuple of the arguments [TUPLE-TYPE [JSON]], or else those of stdin.
func writeTuples(cmd *cobra.Command, args []string, store func(context.Context, []tuple.Tuple) error) error {
	w := tupleWriter{store: store}
	if len(args) > 0 {
		if err := checkTupleType(args[0]); err != nil {
			return cli.UsageError(cmd, err)
		}
		w.typ = args[0]
	}
	if len(args) < 2 {
		return w.writeStdin(cmd.Context())
	}
	t, err := w.parse([]byte(args[1]))
	if err != nil {
		return fmt.Errorf("%w\ngive the fields as a JSON object in single quotes, as in '{\"frame\":7}'", err)
	}
	return store(cmd.Context(), []tuple.Tuple{t})
}

type tupleWriter struct {
	store func(context.Context, []tuple.Tuple) error
	// typ is empty if the input holds whole tuples.
	typ     string
	written int
}

func (w *tupleWriter) parse(text []byte) (t tuple.Tuple, err error) {
	if w.typ != "" {
		return tuple.FromJSON(w.typ, text)
	}
	if err = t.UnmarshalJSON(text); err == nil && t.IsZero() {
		err = fault.Invalidf("null is not a tuple")
	}
	return t, err
}

func (w *tupleWriter) writeStdin(ctx context.Context) error {
	for lines, err := range cli.LineBatches(ctx, writeBatchLines) {
		for err == nil && len(lines) > 0 {
			lines, err = w.writeSome(ctx, lines)
		}
		if err != nil {
			return fmt.Errorf("%w\n%s written", err, cli.Counted(w.written, "line"))
		}
	}
	return nil
}

// writeSome writes lines up to a bad one, or as many as suit one operation, and returns the rest.
func (w *tupleWriter) writeSome(ctx context.Context, lines []config.Line) (rest []config.Line, err error) {
	var tuples []tuple.Tuple
	for size := 0; len(tuples) < len(lines) && size < writeBatchBytes; {
		line := lines[len(tuples)]
		t, err := w.parse(line.Text)
		if err != nil && len(tuples) == 0 {
			return nil, fmt.Errorf("line %d: %w", line.Number, err)
		} else if err != nil {
			break
		}
		tuples, size = append(tuples, t), size+t.Size()
	}
	first, last := lines[0].Number, lines[len(tuples)-1].Number
	if err := w.store(ctx, tuples); errors.Is(err, remote.ErrOutcomeUnknown) {
		return nil, fmt.Errorf("lines %d to %d may or may not be written: %w", first, last, err)
	} else if half := len(tuples) / 2; half > 0 && errors.Is(err, fault.ErrLimit) {
		// Some may still fit, and the error should name the first that does not.
		rest, err := w.writeSome(ctx, lines[:half])
		return lines[half-len(rest):], err
	} else if err != nil {
		return nil, fmt.Errorf("line %d: %w", first, err)
	}
	w.written += len(tuples)
	return lines[len(tuples):], nil
}
