package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/lookup"
)

func init() { commands = append(commands, findCommand) }

func findCommand(a *app) *cobra.Command {
	var (
		id                    string
		wait                  time.Duration
		one, anyOne, addrOnly bool
		all                   bool
	)
	cmd := &cobra.Command{
		Use:   "find [TYPE] [COND]...",
		Short: "List the services that match",
		Long: `List the services of a type that meet every condition. With none, the status is 1.

` + conditionHelp,
		Example: `  djinn find
  djinn find printer 'ppm>=20' Location.room=201
  djinn find postgres --one --addr --wait 30s`,
		ValidArgsFunction: a.completeType,
		RunE: func(cmd *cobra.Command, args []string) error {
			template, err := itemTemplate(args, id)
			if err != nil {
				return err
			}
			var items []lookup.Item
			if len(args) == 0 && id == "" && !all {
				items, err = a.findUsersItems(cmd.Context(), wait)
			} else {
				items, err = a.find(cmd.Context(), template, wait)
			}
			switch {
			case err != nil:
				return err
			case anyOne:
				items = items[:1]
			case one && len(items) > 1:
				return ambiguous(items, "add a condition, or --any")
			}
			if addrOnly {
				return a.printAddrs(items)
			}
			return a.out.items(items...)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&id, "id", "", "only the item with this `UUID`")
	flags.Var(newDuration(&wait, 0), "wait", "wait this long, or forever, for a server and a match")
	flags.BoolVar(&all, "all", false, allHelp)
	flags.BoolVar(&one, "one", false, "fail if several match")
	flags.BoolVar(&anyOne, "any", false, "print just one, even if several match")
	flags.BoolVar(&addrOnly, "addr", false, "print only one host:port for each")
	return cmd
}

const conditionHelp = `Conditions: ppm=30, 'ppm>=20' (also > < <=), 'color!=no', 'name~^HP' (a regular
expression), 'duplex?' (present). Quote them, or the shell takes > and < for itself.`

const allHelp = "with no type, condition or ID, show Djinn's own services (djinn.*) too"

// isOwn reports whether item is a part of Djinn, such as a registrar, and not a user's service.
func isOwn(item lookup.Item) bool {
	return !slices.ContainsFunc(item.Types, func(typ string) bool { return !strings.HasPrefix(typ, "djinn.") })
}

// findUsersItems is find for every item but Djinn's own.
func (a *app) findUsersItems(ctx context.Context, wait time.Duration) ([]lookup.Item, error) {
	began := time.Now()
	items, err := a.find(ctx, lookup.Template{}, wait)
	if err == nil && wait > 0 && !slices.ContainsFunc(items, func(item lookup.Item) bool { return !isOwn(item) }) {
		if wait != forever {
			wait -= time.Since(began)
		}
		waiting, cancel := within(ctx, wait)
		defer cancel()
		for event, err := range a.joined.Watch(waiting, lookup.Template{}) {
			if err != nil || event.Kind == lookup.Added && !isOwn(event.Item) {
				break
			}
		}
		items, err = a.find(ctx, lookup.Template{}, 0)
	}
	if items = slices.DeleteFunc(items, isOwn); err == nil && len(items) == 0 {
		err = fault.Errorf(lookup.ErrNoMatch, "no service is registered; add one with 'djinn register', or see Djinn's own with --all")
	}
	return items, err
}

// source returns where to look for template.
func (a *app) source(ctx context.Context, template lookup.Template) (itemSource, error) {
	node, err := a.node(ctx)
	if err != nil {
		return nil, err
	}
	if browseDirectly != nil {
		if direct, err := browseDirectly(ctx, a, node, template); direct != nil || err != nil {
			return direct, err
		}
	}
	return node, nil
}

// find returns at least one item, in order of type and name, or says why there is none.
func (a *app) find(ctx context.Context, template lookup.Template, wait time.Duration) ([]lookup.Item, error) {
	source, err := a.source(ctx, template)
	if err != nil {
		return nil, err
	}
	if node, ok := source.(*djinn.Node); ok && wait > 2*serverRound {
		a.mentionMissingServer(ctx, node)
	}
	items, err := lookUp(ctx, source, template, wait)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		hint := ""
		if node, ok := source.(*djinn.Node); ok {
			hint = nearMiss(ctx, node, template)
		}
		return nil, fault.Errorf(lookup.ErrNoMatch, "nothing matches %s%s", template, hint)
	}
	slices.SortFunc(items, func(a, b lookup.Item) int {
		return cmp.Or(slices.Compare(a.Types, b.Types), strings.Compare(a.Name, b.Name), slices.Compare(a.ID[:], b.ID[:]))
	})
	return items, nil
}

func lookUp(ctx context.Context, source itemSource, template lookup.Template, wait time.Duration) ([]lookup.Item, error) {
	if wait == 0 {
		return source.Lookup(ctx, template)
	}
	waiting, cancel := within(ctx, wait)
	defer cancel()
	items, err := source.Await(waiting, template, 1)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case waiting.Err() != nil && !errors.Is(err, lookup.ErrNoRegistrar):
		return items, nil
	}
	return items, err
}

// ambiguous lists items where one was wanted.
func ambiguous(items []lookup.Item, remedy string) error {
	const mostShown = 20
	var rows [][]string
	for _, item := range items[:min(len(items), mostShown)] {
		rows = append(rows, itemRow(item))
	}
	var table strings.Builder
	_ = display.Table(&table, rows) // a Builder does not fail
	if len(items) > mostShown {
		fmt.Fprintf(&table, "and %d more\n", len(items)-mostShown)
	}
	return fault.Errorf(lookup.ErrAmbiguous, "%d services match:\n%s%s", len(items), &table, remedy)
}

func (a *app) printAddrs(items []lookup.Item) error {
	printed := false
	for _, item := range items {
		addr := bestAddr(item)
		if addr == "" {
			note("%s (%s) has no address that this machine can dial", item.Name, item.ID)
			continue
		}
		if err := a.out.record(map[string]string{"id": item.ID.String(), "addr": addr}, addr); err != nil {
			return err
		}
		printed = true
	}
	if !printed {
		return exitStatus(statusNoMatch)
	}
	return nil
}
