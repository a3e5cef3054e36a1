package lookupcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/lookup"
)

// withGone adds --gone to find, whose --id, --all and --format are given. It also lets an empty result tell of a match that has gone.
func (c Commands) withGone(find *cobra.Command, id *string, all *bool, format *formatFlag) *cobra.Command {
	var gone bool
	options := lookup.HistoryOptions{Limit: history.MaxLimit}
	find.Flags().BoolVar(&gone, "gone", false, "list what was here and is not, with when it went and why")
	find.Flags().Var(pastTime{&options.Since}, "since", "with --gone, only what went from this TIME on, such as 12h or yesterday")
	findPresent := find.RunE
	find.RunE = func(cmd *cobra.Command, args []string) error {
		template, err := itemTemplate(args, *id)
		if err = cmp.Or(checkQuoted(cmd, args), err); err != nil {
			return err
		}
		if err := cmp.Or(checkGoneFlags(cmd, gone), format.check(cmd)); err != nil {
			return cli.UsageError(cmd, err)
		}
		if options.All = *all; gone {
			return c.findGone(cmd.Context(), template, options, format)
		}
		if err = findPresent(cmd, args); errors.Is(err, lookup.ErrNoMatch) {
			err = fmt.Errorf("%w%s", err, c.goneHint(cmd.Context(), template))
		}
		return err
	}
	return find
}

func checkGoneFlags(cmd *cobra.Command, gone bool) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		switch {
		case !flag.Changed:
		case gone && !slices.Contains([]string{"gone", "since", "id", "all", "format"}, flag.Name):
			err = fmt.Errorf("--gone cannot go with --%s", flag.Name)
		case !gone && flag.Name == "since":
			err = errors.New("--since needs --gone")
		}
	})
	return err
}

func (c Commands) findGone(ctx context.Context, template lookup.Template, options lookup.HistoryOptions, format *formatFlag) error {
	events, err := c.askHistory(ctx, lookup.FindGone, template, options)
	switch {
	case err != nil:
		return err
	case len(events) == 0:
		return fault.Errorf(lookup.ErrNoMatch, "the history has no departure of %s%s that has not come back", describe(template), periodText(options))
	case format.Format != nil:
		return format.printGone(c.Out, events, c.holderOnDemand(ctx))
	}
	return cli.PrintList(c.Out, events, "TYPE NAME ADDRESS ID GONE WHY", func(e lookup.PastEvent) []string {
		return []string{strings.Join(e.Item.Types, ","), e.Item.Name, bestAddr(e.Item), e.ID.String(), localTime(e.Time), causeText(e)}
	})
}

// goneHint tells of the last match to go, if a server in reach remembers one.
func (c Commands) goneHint(ctx context.Context, template lookup.Template) string {
	node, err := c.Node(ctx)
	if err != nil {
		return ""
	}
	if registrars, _ := node.Finder().Current(); len(registrars) == 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, cli.HintTime)
	defer cancel()
	h, _ := lookup.FindGone(ctx, node.Client, template, lookup.HistoryOptions{Limit: 1}) // It only adds to the message.
	if len(h.Events) == 0 {
		return ""
	}
	e := h.Events[0]
	return fmt.Sprintf("\n%s %s went at %s, %s; see --gone", e.Item.Types[0], e.Item.Name, localTime(e.Time), causeText(e))
}
