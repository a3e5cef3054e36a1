package lookupcmd

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/suggest"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
)

// A tally counts the items that have one type, field or value.
type tally struct {
	Kind string `json:"kind"`
	lookup.Tally
}

func (c Commands) Browse() *cobra.Command {
	var serviceType string
	cmd := &cobra.Command{
		Use:   "browse [TUPLE-TYPE[.FIELD]]",
		Short: "Show which types, fields and values there are to search for",
		Long: `Count the services by service type and by tuple type of attribute, by the fields
of one tuple type, or by the values of one field. Bare attributes have the tuple type Attr.`,
		Example: `  djinn browse
  djinn browse Location
  djinn browse Location.room --type printer`,
		Args: cobra.MaximumNArgs(1),
		RunE: c.WithNode(func(ctx context.Context, node *djinn.Node, args []string) error {
			tallies, err := browse(ctx, node, lookup.Type(strings.Fields(serviceType)...), strings.Join(args, ""))
			if err != nil {
				return err
			}
			return cli.PrintList(c.Out, tallies, "KIND NAME ITEMS", func(t tally) []string { return []string{t.Kind, t.Name, strconv.Itoa(t.Items)} })
		}),
	}
	cmd.Flags().StringVar(&serviceType, "type", "", "count only services of this `TYPE`")
	return cmd
}

func browse(ctx context.Context, node *djinn.Node, among lookup.Template, path string) (tallies []tally, err error) {
	add := func(kind string, found []lookup.Tally) {
		for _, t := range found {
			tallies = append(tallies, tally{kind, t})
		}
	}
	var found []lookup.Tally
	switch {
	case path == "":
		if found, err = node.BrowseTypes(ctx, among, ""); err != nil {
			return nil, err
		}
		add("service", found)
		found, err = node.BrowseAttributes(ctx, among)
		add("attribute", found)
	case strings.Contains(path, "."):
		found, err = node.BrowseValues(ctx, among, path)
		add("value", found)
	default:
		found, err = node.BrowseFields(ctx, among, path)
		add("field", found)
	}
	if err == nil && len(tallies) == 0 {
		err = nothingToBrowse(ctx, node, among, path)
	}
	return tallies, err
}

func nothingToBrowse(ctx context.Context, node *djinn.Node, among lookup.Template, path string) error {
	if path == "" {
		return fault.Errorf(lookup.ErrNoMatch, "nothing matches %s", among)
	}
	sample, _, _ := shape.SampleAttributes(ctx, node.Client, among) // a hint can do without
	var paths []string
	for _, attribute := range sample {
		paths = append(paths, attribute.Type())
		for field := range attribute.Fields() {
			if field == path {
				return fault.Errorf(lookup.ErrNoMatch, "%q is a field; did you mean %q?", path, attribute.Type()+"."+field)
			}
			paths = append(paths, attribute.Type()+"."+field)
		}
	}
	if meant, ok := suggest.Closest(path, paths); ok {
		return fault.Errorf(lookup.ErrNoMatch, "no service has %q; did you mean %q?", path, meant)
	}
	return fault.Errorf(lookup.ErrNoMatch, "no service has %q; 'djinn browse' lists the attributes", path)
}
