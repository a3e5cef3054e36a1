package storecmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func (c Commands) Value() *cobra.Command {
	return cli.Parent(&cobra.Command{
		Use:   "value",
		Short: "Share settings as named values, and follow their changes",
		Example: `  djinn value set bench voltage 3.3
  djinn value get bench voltage
  djinn value watch bench`,
	}, c.valueGet(), c.valueSet(), c.valueList(), c.valueWatch(), c.valueDelete())
}

// onValues makes a RunE of a command whose first argument names a space. Run gets the others.
func (c Commands) onValues(run func(ctx context.Context, in *space.Space, args []string) error) cli.RunE {
	return c.WithNode(func(ctx context.Context, node *djinn.Node, args []string) error {
		return run(ctx, node.Space(args[0]), args[1:])
	})
}

func (c Commands) valueGet() *cobra.Command {
	return &cobra.Command{
		Use:   "get SPACE NAME",
		Short: "Print a value",
		Long: `Print a value: text as it is, and anything else as JSON. With --json it comes with its
version, for "set --if-version". If it is not set, the status is 1.`,
		Example: "  volts=$(djinn value get bench voltage)",
		Args:    cobra.ExactArgs(2),
		RunE: c.onValues(func(ctx context.Context, in *space.Space, args []string) error {
			value, version, err := space.NewRegister[tuple.Value](in, args[0]).Get(ctx)
			switch {
			case err != nil:
				return err
			case version == 0:
				return fault.Errorf(space.ErrNoMatch, "%s has no value %q%s", in.Name(), args[0], nameHint(ctx, in, args[0]))
			case c.JSON:
				return c.Out.JSON(space.Value{Name: args[0], Value: value, Version: version})
			}
			return cli.PrintText(c.Out, value.String())
		}),
	}
}

// nameHint returns a line that names a value whose name is close to that of an unset one, or "".
func nameHint(ctx context.Context, in *space.Space, name string) string {
	ctx, cancel := context.WithTimeout(ctx, cli.HintTime)
	defer cancel()
	values, _ := space.Values(ctx, in) // the message can do without
	if meant, ok := suggest.Closest(name, collect.Map(values, func(v space.Value) string { return v.Name })); ok && meant != name {
		return fmt.Sprintf("\ndid you mean %q?", meant)
	}
	return ""
}

// negativeNumber matches how cobra refuses an argument such as -5.
var negativeNumber = lazy.Regexp(`^unknown shorthand flag: '[0-9.]' in (\S+)`)

func (c Commands) valueSet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set SPACE NAME [VALUE]",
		Short: "Set a value, or compare and set it",
		Long: `Set a value. VALUE is read as JSON if it is JSON, and is otherwise text. So is a number
that would not print as it was typed, such as 1.10. With no VALUE it comes from stdin.
If the test of an --if flag fails, nothing changes, and the status is 1.`,
		Example: `  djinn value set bench voltage 3.3
  djinn value set bench limits '{"amps":2}'
  djinn value set bench mode idle --if-value calibrating
  djinn value set bench owner ann --if-version 0
  djinn value set bench offset -- -5`,
		Args: cobra.RangeArgs(2, 3),
	}
	asText := cmd.Flags().Bool("text", false, "store VALUE as text, even if it is JSON")
	change := declareChange(cmd)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if match := negativeNumber().FindStringSubmatch(err.Error()); match != nil {
			return fmt.Errorf("%s reads as a flag: put -- before it", match[1])
		}
		return err
	})
	cmd.RunE = c.onValues(func(ctx context.Context, in *space.Space, args []string) error {
		text, err := valueText(ctx, args[1:])
		if err != nil {
			return err
		}
		value, err := parseValue(text, *asText)
		if err != nil {
			return err
		}
		return change.apply(ctx, in, args[0], value)
	})
	return cmd
}

// valueText returns the one argument, or else stdin without its last line ending.
func valueText(ctx context.Context, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	if cli.IsTerminal(os.Stdin) {
		return "", fault.Invalidf("give a VALUE, or pipe one to stdin")
	}
	var text string
	read := make(chan error, 1)
	go func() { // A read of stdin cannot be cancelled, so this may last until the process ends.
		var err error
		text, err = config.Text(os.Stdin)
		read <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-read:
		if err == nil && text == "" { // The command before the pipe has probably failed.
			err = fault.Invalidf(`stdin is empty; for empty text, give "" as the VALUE`)
		}
		return strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r"), err
	}
}

func parseValue(text string, asText bool) (value tuple.Value, _ error) {
	trimmed := strings.TrimSpace(text)
	isStructured := strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")
	if asText || !isStructured && !json.Valid([]byte(trimmed)) {
		return tuple.ValueOf(text)
	}
	err := value.UnmarshalJSON([]byte(trimmed))
	switch isNumber := strings.ContainsAny(trimmed[:1], "-0123456789"); {
	case isNumber && (err != nil || value.String() != trimmed):
		return tuple.ValueOf(text)
	case errors.Is(err, fault.ErrLimit):
		return value, err
	case err != nil:
		return value, fmt.Errorf("%w\nVALUE starts as JSON does; if it is text, add --text", err)
	case value.Kind() == tuple.KindNull:
		return value, fault.Invalidf(`null is no value: use "value delete", or --text for the word`)
	}
	return value, nil
}

// A change sets or deletes a value, if it passes the test that the flags of cmd ask for.
type change struct {
	cmd       *cobra.Command
	ifVersion uint64
	ifValue   string
}

func declareChange(cmd *cobra.Command) *change {
	ch := &change{cmd: cmd}
	cmd.Flags().Uint64Var(&ch.ifVersion, "if-version", 0, "only if the value has version `N`, where 0 means that it is not set")
	cmd.Flags().StringVar(&ch.ifValue, "if-value", "", "only if the value is `OLD`, as get prints it")
	cmd.MarkFlagsMutuallyExclusive("if-version", "if-value")
	return ch
}

func (ch *change) apply(ctx context.Context, in *space.Space, name string, value tuple.Value) error {
	register, byValue := space.NewRegister[tuple.Value](in, name), ch.cmd.Flags().Changed("if-value")
	if !byValue && !ch.cmd.Flags().Changed("if-version") {
		return register.Set(ctx, value)
	}
	expected, _ := parseValue(ch.ifValue, false) // If it is no JSON, it is compared as text.
	for {
		old, version, err := register.Get(ctx)
		switch {
		case err != nil:
			return err
		case version == 0 && (byValue || ch.ifVersion != 0):
			return fault.Errorf(space.ErrNoMatch, "nothing was changed: %s is not set", name)
		case byValue && old != expected && old.String() != ch.ifValue, !byValue && version != ch.ifVersion:
			return fault.Errorf(space.ErrNoMatch, "nothing was changed: %s is %.200s, at version %d", name, jsonText(old), version)
		}
		if stored, err := register.CompareAndSet(ctx, version, value); stored || err != nil {
			return err
		}
	}
}

// jsonText tells the text "1" from the number.
func jsonText(v tuple.Value) string {
	text, _ := v.MarshalJSON() // Every value has a JSON form.
	return string(text)
}

func (c Commands) valueDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete SPACE NAME",
		Short: "Unset a value",
		Long:  "Unset a value, whether or not it was set. If the test of an --if flag fails, nothing changes, and the status is 1.",
		Args:  cobra.ExactArgs(2),
	}
	change := declareChange(cmd)
	cmd.RunE = c.onValues(func(ctx context.Context, in *space.Space, args []string) error {
		return change.apply(ctx, in, args[0], tuple.Value{})
	})
	return cmd
}

func (c Commands) valueList() *cobra.Command {
	return &cobra.Command{
		Use:     "list SPACE [PREFIX]",
		Short:   "List the values of a space, or those whose names start with PREFIX",
		Example: "  djinn value list bench",
		Args:    cobra.RangeArgs(1, 2),
		RunE: c.onValues(func(ctx context.Context, in *space.Space, args []string) error {
			values, err := space.Values(ctx, in)
			if err != nil {
				return err
			}
			values = slices.DeleteFunc(values, func(v space.Value) bool { return len(args) > 0 && !strings.HasPrefix(v.Name, args[0]) })
			return cli.PrintList(c.Out, values, "NAME VERSION VALUE", func(v space.Value) []string {
				return []string{v.Name, strconv.FormatUint(v.Version, 10), jsonText(v.Value)}
			})
		}),
	}
}

func (c Commands) valueWatch() *cobra.Command {
	return &cobra.Command{
		Use:   "watch SPACE [NAME]...",
		Short: "Print the current values, and then each change",
		Long: `Print the current values, and then each change, until stopped. With one NAME each line is
the value, and is empty while it is not set. Otherwise it is the name and the value as JSON,
which is null once it is deleted. It waits for a server and rides out its restarts, and says
on stderr if it may have missed changes.`,
		Example: `  djinn value watch bench voltage | while read -r volts; do ./set-supply "$volts"; done
  djinn value watch bench --json`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.onValues(func(ctx context.Context, in *space.Space, names []string) error {
			c.MentionMissingServer(ctx)
			return cli.UntilStopped(ctx, c.watchValues(ctx, in, names))
		}),
	}
}

func (c Commands) watchValues(ctx context.Context, in *space.Space, names []string) error {
	unreported := names
	for changes, err := range space.WatchValues(ctx, in, names...) {
		if errors.Is(err, events.ErrMissed) {
			cli.Note("%v", err)
			continue
		} else if err != nil {
			return err
		}
		for _, v := range shape.WithUnset(changes, unreported) {
			words := []string{v.Name, jsonText(v.Value)}
			if len(names) == 1 {
				words = []string{v.Value.String()}
			}
			if err := c.Out.Record(v, words...); err != nil {
				return err
			}
		}
		unreported = nil
	}
	return nil
}
