package storecmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

const (
	// writeBatchTuples is the most tuples of stdin that share one write.
	writeBatchTuples = 1024
	// writeBatchBytes ends a batch early, so that with one more tuple it still fits in an operation.
	writeBatchBytes = 1 << 20
)

func (c Commands) spaceWrite() *cobra.Command {
	var lease, delay time.Duration
	cmd := &cobra.Command{
		Use:   "write SPACE [TUPLE-TYPE [JSON]]",
		Short: "Write a tuple, or one for each JSON object on stdin",
		Long: `Write a tuple whose fields are a JSON object. With no JSON, write one for each object
on stdin: one to a line, indented, or in an array. With no TUPLE-TYPE either, each is a
whole tuple, as "read --json" prints it. A bad one stops the command; those before it are written.`,
		Example: `  djinn space write render Job '{"frame":7}'
  djinn space write render Job '{"frame":8}' --delay 10m
  jq '.frames[] | {frame: .}' scene.json | djinn space write render Job
  djinn space write render < render.jsonl`,
		Args: cobra.RangeArgs(1, 3),
	}
	cmd.RunE = c.WithNode(func(_ context.Context, node *djinn.Node, args []string) error {
		into := space.After(node.Space(args[0]), delay)
		return writeTuples(cmd, args[1:], "", func(ctx context.Context, tuples []tuple.Tuple) error {
			if lease == leasing.Forever {
				return into.Write(ctx, tuples...)
			}
			_, err := into.WriteLeased(ctx, lease, tuples...)
			return err
		})
	})
	cmd.Flags().Var(cli.Lease(&lease, leasing.Forever), "lease", "let each tuple vanish after this long")
	cmd.Flags().Var(cli.Duration(&delay, 0), "delay", "keep each tuple hidden for this long first")
	return cmd
}

// writeTuples gives store the tuples of the arguments [TUPLE-TYPE [JSON]], or else those of stdin.
// With no TUPLE-TYPE, an object that is clearly no whole tuple is the fields of a defaultType, if there is one.
func writeTuples(cmd *cobra.Command, args []string, defaultType string, store func(context.Context, []tuple.Tuple) error) error {
	w := tupleWriter{store: store, defaultType: defaultType, noun: "line"}
	if len(args) > 0 {
		if err := checkTupleType(args[0]); err != nil {
			return cli.UsageError(cmd, err)
		}
		w.typ = args[0]
	}
	if len(args) < 2 {
		return w.writeStdin(cmd.Context())
	}
	texts, err := cli.ObjectsOf(args[1])
	tuples := make([]tuple.Tuple, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		tuples[i], err = w.parse(texts[i])
	}
	if err != nil {
		return fmt.Errorf("%w\ngive the fields as a JSON object in single quotes, as in '{\"frame\":7}'", err)
	}
	return store(cmd.Context(), tuples)
}

type tupleWriter struct {
	store func(context.Context, []tuple.Tuple) error
	// typ is empty if the input holds whole tuples.
	typ, defaultType string
	written          int
	// noun is what to call the things written: "line" for as long as each has had one of its own.
	noun     string
	lastLine int
}

func (w *tupleWriter) parse(text []byte) (t tuple.Tuple, err error) {
	if w.typ != "" {
		return tuple.FromJSON(w.typ, text)
	}
	var members map[string]json.RawMessage
	switch err = t.UnmarshalJSON(text); {
	case err == nil, json.Unmarshal(text, &members) != nil, members["fields"] != nil:
		return t, err
	case w.defaultType != "" && members["type"] == nil:
		return tuple.FromJSON(w.defaultType, text)
	default:
		return t, fmt.Errorf("%w\nif these are the fields alone, give a TUPLE-TYPE", err)
	}
}

func (w *tupleWriter) writeStdin(ctx context.Context) error {
	progress := cli.StartProgress(os.Stdin, cli.CountOf("written"))
	defer progress.Stop()
	for objects, err := range cli.ObjectBatches(ctx, writeBatchTuples) {
		before := w.written
		for err == nil && len(objects) > 0 {
			objects, err = w.writeSome(ctx, objects)
		}
		if progress.Add(w.written - before); err != nil {
			return fmt.Errorf("%w\n%s written", err, cli.Counted(w.written, w.noun))
		}
	}
	return nil
}

// writeSome writes objects up to a bad one, or as many as suit one operation, and returns the rest.
func (w *tupleWriter) writeSome(ctx context.Context, objects []config.Object) (rest []config.Object, err error) {
	var tuples []tuple.Tuple
	for size := 0; len(tuples) < len(objects) && size < writeBatchBytes; {
		object := objects[len(tuples)]
		t, err := w.parse(object.Text)
		if err != nil && len(tuples) == 0 {
			return nil, fmt.Errorf("%s: %w", object.Place(), err)
		} else if err != nil {
			break
		}
		tuples, size = append(tuples, t), size+t.Size()
	}
	first, last := objects[0], objects[len(tuples)-1]
	if err := w.store(ctx, tuples); errors.Is(err, remote.ErrOutcomeUnknown) {
		return nil, fmt.Errorf("%s to %s may or may not be written: %w", first.Place(), last.Place(), err)
	} else if half := len(tuples) / 2; half > 0 && errors.Is(err, fault.ErrLimit) {
		// Some may still fit, and the error should name the first that does not.
		rest, err := w.writeSome(ctx, objects[:half])
		return objects[half-len(rest):], err
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", first.Place(), err)
	}
	for _, object := range objects[:len(tuples)] {
		if !object.IsLine() || object.Line == w.lastLine {
			w.noun = "tuple"
		}
		w.written, w.lastLine = w.written+1, object.Line
	}
	return objects[len(tuples):], nil
}
