package lookupcmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
)

func (c Commands) Registrars() *cobra.Command {
	return &cobra.Command{
		Use:   "registrars",
		Short: "List the servers in reach",
		Example: `  djinn registrars
  djinn registrars --group '*'      # of every group`,
		Args: cobra.NoArgs,
		RunE: cli.Listing(c.App, func(ctx context.Context, node *djinn.Node) ([]shape.Server, error) {
			registrars, err := cli.AwaitServers(ctx, node)
			return collect.Map(registrars, shape.ServerOf), err
		}, "HOST ADDRESS GROUPS ID", func(s shape.Server) []string {
			return []string{s.Host, s.Addr, strings.Join(s.Groups, ","), s.ID.String()}
		}),
	}
}
