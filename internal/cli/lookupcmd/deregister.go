package lookupcmd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/lookup"
)

// idPrefix needs four digits, so that a word such as "db" is never taken for one.
var idPrefix = lazy.Regexp(`^(?i)[0-9a-f]{4}[0-9a-f-]{0,31}$`)

func (c Commands) Deregister() *cobra.Command {
	return &cobra.Command{
		Use:   "deregister ID | TYPE NAME",
		Short: "Remove a registered service",
		Long: `Remove the one item that has this type and name, or whose ID starts with these four
or more digits. It must have been registered from this state directory, unless you
can read the server's.

A 'djinn register' that holds the item exits, and ends the command that it runs.`,
		Example: `  djinn deregister printer hp-3
  djinn deregister 0b9c6f0e`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: c.completeType,
		RunE: c.WithNode(func(ctx context.Context, node *djinn.Node, args []string) error {
			if id, err := parseID(args[0]); err == nil && len(args) == 1 {
				return node.Deregister(ctx, id)
			}
			items, err := itemsCalled(ctx, node, args)
			if err != nil {
				return err
			}
			if len(items) > 1 {
				return ambiguous(items, "give more of the ID of the one to remove")
			}
			if err := node.Deregister(ctx, items[0].ID); err != nil {
				return err
			}
			cli.Note("removed %s %q (%s)", items[0].Types[0], items[0].Name, items[0].ID)
			return nil
		}),
	}
}

// itemsCalled returns at least one item that the arguments of deregister name.
func itemsCalled(ctx context.Context, node *djinn.Node, args []string) ([]lookup.Item, error) {
	switch {
	case len(args) == 2:
		return itemsNamed(ctx, node, args[0], args[1])
	case idPrefix().MatchString(args[0]):
		return itemsWithPrefix(ctx, node, args[0])
	}
	return nil, notAnID(args[0])
}

func notAnID(word string) error {
	return fault.Invalidf("%q is not an ID, or its first four digits or more; or give a type and a name, as in: djinn deregister printer hp-3", word)
}

// itemsNamed compares names itself, since the condition name=x also holds for an attribute of that name.
func itemsNamed(ctx context.Context, node *djinn.Node, typ, name string) ([]lookup.Item, error) {
	if typ == "" {
		return nil, fault.Invalidf("the type is empty")
	}
	items, err := node.Lookup(ctx, lookup.Type(typ))
	if err != nil {
		return nil, err
	}
	names := collect.Map(items, func(item lookup.Item) string { return item.Name })
	if items = slices.DeleteFunc(items, func(item lookup.Item) bool { return item.Name != name }); len(items) > 0 {
		return items, nil
	}
	hint := nearMiss(ctx, node, lookup.Type(typ))
	if meant, ok := suggest.Closest(name, names); ok {
		hint = fmt.Sprintf("; did you mean %q?", meant)
	}
	return nil, fault.Errorf(lookup.ErrNoMatch, "no %s is called %q%s", typ, name, hint)
}

func itemsWithPrefix(ctx context.Context, node *djinn.Node, prefix string) ([]lookup.Item, error) {
	items, err := node.Lookup(ctx, lookup.Template{})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(items, func(item lookup.Item) bool { return item.Is(prefix) || item.Name == prefix }) {
		return nil, fault.Invalidf("%q is a type or a name here, so it is not taken for an ID: give both type and name, or more of the ID", prefix)
	}
	items = slices.DeleteFunc(items, func(item lookup.Item) bool { return !strings.HasPrefix(item.ID.String(), strings.ToLower(prefix)) })
	if len(items) == 0 {
		return nil, fault.Errorf(lookup.ErrNoMatch, "no item's ID starts with %s", prefix)
	}
	return items, nil
}
