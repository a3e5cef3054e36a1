package lookupcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
)

// nearMiss returns a line to add to the report that template matched nothing, or "".
func nearMiss(ctx context.Context, node *djinn.Node, template lookup.Template) string {
	ctx, cancel := context.WithTimeout(ctx, cli.HintTime)
	defer cancel()
	sample, items, err := shape.SampleAttributes(ctx, node.Client, lookup.Type(template.Types()...))
	switch {
	case err != nil:
		return ""
	case items > 0:
		return cli.FieldHint(template.Conditions(), sample)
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
		return fmt.Sprintf("\n%q is a field, not a type; %s", typ, cli.QuotingHint(typ))
	}
	return ""
}

func serviceTypes(ctx context.Context, node *djinn.Node, prefix string) []string {
	tallies, _ := node.BrowseTypes(ctx, lookup.Template{}, prefix) // a hint can do without
	return collect.Map(tallies, func(t lookup.Tally) string { return t.Name })
}

// completeType offers the shell the service types that are on the network now.
func (c Commands) completeType(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 || c.LoadSettings(cmd) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), cli.HintTime)
	defer cancel()
	node, err := c.Node(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return collect.Map(serviceTypes(ctx, node, prefix), display.Text), cobra.ShellCompDirectiveNoFileComp
}
