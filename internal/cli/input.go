package cli

import (
	"context"
	"errors"
	"iter"
	"os"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/tuple"
)

// isBareWord reports whether arg has no operator, and so is no condition.
func isBareWord(arg string) bool { return !strings.ContainsAny(arg, "=<>~?") }

// parseConditions reads conditions. A bare word is what the shell leaves of an unquoted ppm>=20.
func parseConditions(args []string) ([]tuple.Condition, error) {
	conditions := make([]tuple.Condition, len(args))
	for i, arg := range args {
		if isBareWord(arg) {
			return nil, fault.Invalidf("%q is not a condition\n%s", arg, quotingHint(arg))
		}
		var err error
		if conditions[i], err = tuple.ParseCondition(arg); err != nil {
			return nil, err
		}
	}
	return conditions, nil
}

func quotingHint(field string) string {
	return "quote conditions, as in '" + field + ">=20': without quotes the shell takes > and < for itself"
}

// parseQuery reads the arguments [TYPE] [COND]...
func parseQuery(args []string) (typ string, conditions []tuple.Condition, err error) {
	if len(args) > 0 && isBareWord(args[0]) {
		typ, args = args[0], args[1:]
	}
	conditions, err = parseConditions(args)
	return typ, conditions, err
}

func parseID(text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil || id == uuid.Nil {
		return id, fault.Invalidf("%q is not an ID: give a whole UUID, as djinn find shows them", text)
	}
	return id, nil
}

// splitCommand parts a command's own arguments from the CMD after "--", which is nil if there is none.
func splitCommand(cmd *cobra.Command, args []string) (own, command []string, err error) {
	dash := cmd.ArgsLenAtDash()
	if dash < 0 {
		return args, nil, nil
	}
	if dash == len(args) {
		return nil, nil, usageError(cmd, errors.New("no command follows --"))
	}
	return args[:dash], args[dash:], child.Command{Args: args[dash:]}.Check()
}

// lineBatches yields the JSON Lines of stdin, each batch holding the lines that
// were ready, up to most. An error is the last thing yielded, after the lines before it.
func lineBatches(ctx context.Context, most int) iter.Seq2[[]config.Line, error] {
	return func(yield func([]config.Line, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		lines := make(chan config.Line, most)
		var readErr error // set before lines closes
		go func() {       // A read of stdin cannot be cancelled, so this may last until the process ends.
			defer close(lines)
			for line, err := range config.Lines(os.Stdin) {
				if readErr = err; err != nil {
					return
				}
				select {
				case lines <- line:
				case <-ctx.Done():
					readErr = ctx.Err()
					return
				}
			}
		}()
		for {
			select {
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			case line, open := <-lines:
				if !open {
					if readErr != nil {
						yield(nil, readErr)
					}
					return
				}
				batch := []config.Line{line}
				for len(batch) < most && len(lines) > 0 {
					batch = append(batch, <-lines)
				}
				if !yield(batch, nil) {
					return
				}
			}
		}
	}
}
