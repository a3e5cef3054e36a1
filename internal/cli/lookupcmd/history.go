package lookupcmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/lookup"
)

const timeHelp = `A TIME is how long ago (12h, 2d), a day (yesterday, friday, 2026-01-31), a time of
day (22:00, the latest one), a day and a time in quotes, 'last night', or RFC 3339.`

// pastTime is a flag whose value is a time in the past.
type pastTime struct{ target *time.Time }

var _ pflag.Value = pastTime{}

func (p pastTime) Set(text string) (err error) {
	*p.target, err = history.ParseTime(text, time.Now())
	return err
}

func (pastTime) String() string { return "" }
func (pastTime) Type() string   { return "TIME" }

func (c Commands) History() *cobra.Command {
	var id string
	options := lookup.HistoryOptions{Limit: 1000}
	cmd := &cobra.Command{
		Use:   "history [TYPE] [COND]...",
		Short: "Show when services came, changed and went, and why",
		Long: `Show each arrival, change and departure of the services that match, oldest first, and
each start and stop of a server. Servers remember 31 days, as far as there is room.
If nothing happened to such a service, the status is 1.

` + timeHelp + "\n\n" + cli.ConditionHelp,
		Example: `  djinn history --since 12h
  djinn history scope 'bw>=500' --since 'yesterday 18:00' --until 07:00
  djinn history --no-changes --json`,
		ValidArgsFunction: c.completeType,
		RunE: func(cmd *cobra.Command, args []string) error {
			template, err := itemTemplate(args, id)
			if err = cmp.Or(checkQuoted(cmd, args), err); err != nil {
				return err
			}
			events, err := c.askHistory(cmd.Context(), lookup.ReadHistory, template, options)
			if err == nil {
				err = cli.PrintList(c.Out, events, "TIME EVENT TYPE NAME DETAIL", historyRow)
			}
			if err == nil && !slices.ContainsFunc(events, func(e lookup.PastEvent) bool { return e.Item.Types != nil }) {
				err = fault.Errorf(lookup.ErrNoMatch, "the history has nothing on %s%s", describe(template), periodText(options))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.Var(pastTime{&options.Since}, "since", "only from this TIME on")
	flags.Var(pastTime{&options.Until}, "until", "only before this TIME")
	flags.Var(cli.Limit(&options.Limit), "limit", "show the newest `N` events")
	flags.BoolVar(&options.NoChanges, "no-changes", false, "only arrivals and departures")
	flags.StringVar(&id, "id", "", "only the item with this `UUID`")
	flags.BoolVar(&options.All, "all", false, allHelp)
	return cmd
}

// checkQuoted refuses the rest of a time, as in --since yesterday 18:00, which would be taken for a type.
func checkQuoted(cmd *cobra.Command, args []string) error {
	if !cmd.Flags().Changed("since") && !cmd.Flags().Changed("until") {
		return nil
	}
	for _, arg := range args {
		if _, err := history.ParseTime("today "+arg, time.Now()); err == nil && arg != "" && unicode.IsDigit(rune(arg[0])) || arg == "ago" {
			return fault.Invalidf("%q looks like part of a time: put the whole in quotes, as in --since 'yesterday 18:00'", arg)
		}
	}
	return nil
}

type historyQuestion func(context.Context, *lookup.Client, lookup.Template, lookup.HistoryOptions) (lookup.History, error)

// askHistory returns the events, and says on stderr what they leave out.
func (c Commands) askHistory(ctx context.Context, ask historyQuestion, template lookup.Template, options lookup.HistoryOptions) ([]lookup.PastEvent, error) {
	node, err := c.Node(ctx)
	if err != nil {
		return nil, err
	}
	h, err := ask(ctx, node.Client, template, options)
	for _, note := range h.Notes {
		cli.Note("%s", note)
	}
	if h.More && len(h.Events) > 0 {
		narrow := "narrow the question"
		if slices.ContainsFunc(h.Events, func(e lookup.PastEvent) bool { return e.Kind == lookup.Changed }) {
			narrow += ", as with --no-changes"
		}
		cli.Note("older events are left out: %s, or see them with --until %s", narrow, h.Events[0].Time.Local().Format(time.RFC3339Nano))
	}
	return h.Events, err
}

func describe(template lookup.Template) string {
	if text := template.String(); text != "*" {
		return text
	}
	return "any service"
}

func periodText(options lookup.HistoryOptions) (text string) {
	if !options.Since.IsZero() {
		text += " since " + localTime(options.Since)
	}
	if !options.Until.IsZero() {
		text += " before " + localTime(options.Until)
	}
	return text
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func causeText(e lookup.PastEvent) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s", e.Reason, e.Detail), ": ")
}

func historyRow(e lookup.PastEvent) []string {
	row := []string{localTime(e.Time), string(e.Kind), strings.Join(e.Item.Types, ","), e.Item.Name}
	switch e.Kind {
	case lookup.Added:
		return append(row, strings.TrimSpace(bestAddr(e.Item)+" "+attributeText(e.Item)))
	case lookup.Changed:
		return append(row, strings.Join(slices.DeleteFunc(append([]string{e.Detail}, differences(e.Previous, e.Item)...), isEmpty), ", "))
	case lookup.Removed:
		return append(row, causeText(e))
	}
	return []string{row[0], row[1], "(server)", e.Server, e.Detail}
}

func isEmpty(s string) bool { return s == "" }

// differences spells how an item changed, as in "ppm: 30 -> 45".
func differences(before, after lookup.Item) (changes []string) {
	was, is := spelledParts(before), spelledParts(after)
	all := maps.Clone(was)
	maps.Copy(all, is)
	spell := func(values []string) string {
		if len(values) == 0 {
			return "(none)"
		}
		return strings.Join(values, " ")
	}
	for _, part := range slices.Sorted(maps.Keys(all)) {
		if !slices.Equal(was[part], is[part]) {
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", part, spell(was[part]), spell(is[part])))
		}
	}
	return changes
}

func spelledParts(item lookup.Item) map[string][]string {
	parts := map[string][]string{"(type)": item.Types, "(name)": {item.Name}}
	for _, e := range item.Endpoints {
		parts["("+e.Protocol+")"] = append(parts["("+e.Protocol+")"], e.Addr)
	}
	for _, attribute := range item.Attributes {
		for field, value := range attribute.Fields() {
			path := fieldPath(attribute.Type(), field)
			parts[path] = append(parts[path], valueText(value))
		}
	}
	return parts
}
