package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const (
	// hintTime bounds the lookups behind a hint or a completion, which nobody should wait for.
	hintTime = 500 * time.Millisecond
	// hintSample is how many items are searched for field names.
	hintSample = 200
)

// nearMiss returns a line to add to the report that template matched nothing, or "".
func nearMiss(ctx context.Context, node *djinn.Node, template lookup.Template) string {
	ctx, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	sample, _, err := node.LookupN(ctx, lookup.Type(template.Types()...), hintSample)
	switch {
	case err != nil:
		return ""
	case len(sample) > 0:
		return fieldHint(template.Conditions(), attributesOf(sample))
	case len(template.Types()) > 0:
		return typeHint(ctx, node, template.Types()[0])
	}
	return ""
}

func typeHint(ctx context.Context, node *djinn.Node, typ string) string {
	if meant, ok := suggest.Closest(typ, serviceTypes(ctx, node, "")); ok && meant != typ {
		return fmt.Sprintf("\nno service has the type %q; did you mean %q?", typ, meant)
	}
	withField := lookup.Where(typ + "?")
	if items, _, _ := node.LookupN(ctx, withField, 1); len(items) > 0 {
		return fmt.Sprintf("\n%q is a field, not a type; %s", typ, quotingHint(typ))
	}
	return ""
}

func serviceTypes(ctx context.Context, node *djinn.Node, prefix string) (types []string) {
	tallies, _ := node.BrowseTypes(ctx, lookup.Template{}, prefix) // a hint can do without
	for _, tally := range tallies {
		types = append(types, tally.Name)
	}
	return types
}

func attributesOf(items []lookup.Item) (attributes []tuple.Tuple) {
	for _, item := range items {
		attributes = append(attributes, item.Attributes...)
	}
	return attributes
}

// fieldHint looks for a condition on a field that none of tuples has, but that resembles one.
func fieldHint(conditions []tuple.Condition, tuples []tuple.Tuple) string {
	var known []string
	for _, t := range tuples {
		for field := range t.Fields() {
			known = append(known, field, t.Type()+"."+field)
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, condition := range conditions {
		field := condition.Field()
		if condition.TupleType() != "" {
			field = condition.TupleType() + "." + field
		}
		if meant, ok := suggest.Closest(field, known); ok && !slices.Contains(known, field) {
			return fmt.Sprintf("\nno field is called %q; did you mean %q?", field, meant)
		}
	}
	return ""
}

// completeType offers the shell the service types that are on the network now.
func (a *app) completeType(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 || a.settle(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), hintTime)
	defer cancel()
	node, err := a.node(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var types []string
	for _, typ := range serviceTypes(ctx, node, prefix) {
		types = append(types, display.Text(typ))
	}
	return types, cobra.ShellCompDirectiveNoFileComp
}
