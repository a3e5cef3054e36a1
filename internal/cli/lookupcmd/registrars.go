package lookupcmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/lookup/peer"
)

func (c Commands) Registrars() *cobra.Command {
	var peers bool
	cmd := &cobra.Command{
		Use:   "registrars",
		Short: "List the servers in reach",
		Example: `  djinn registrars
  djinn registrars --group '*'      # of every group
  djinn registrars --peers          # the nodes that answer while there is none`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&peers, "peers", false, "list the nodes that answer for their own services, for want of a server")
	listServers := cli.Listing(c.App, c.servers, "HOST ADDRESS GROUPS ID", func(s shape.Server) []string {
		return []string{s.Host, s.Addr, strings.Join(s.Groups, ","), s.ID.String()}
	})
	listPeers := cli.Listing(c.App, c.peers, "HOST ADDRESS GROUPS ITEMS", func(p peer.Summary) []string {
		return []string{p.Host, p.Addr, strings.Join(p.Groups, ","), strconv.Itoa(p.Items)}
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if peers {
			return listPeers(cmd, args)
		}
		return listServers(cmd, args)
	}
	return cmd
}

func (c Commands) servers(ctx context.Context, node *djinn.Node) ([]shape.Server, error) {
	ctx, cancel := cli.Within(ctx, node.Timeout())
	defer cancel()
	peers, _ := c.peers(ctx, node) // only for the message
	registrars, err := node.Finder().Await(ctx)
	if err != nil && len(peers) > 0 {
		err = fmt.Errorf("%w\n  lookups work without one, through %s (see --peers)", err, cli.Counted(len(peers), "peer"))
	}
	return collect.Map(registrars, shape.ServerOf), err
}

// peers returns none if a server is in reach.
func (c Commands) peers(ctx context.Context, node *djinn.Node) (peers []peer.Summary, err error) {
	ctx, cancel := cli.Within(ctx, node.Timeout())
	defer cancel()
	if !c.NoPeers {
		peers, err = peer.List(node.Context(ctx), node.Finder())
	}
	if len(peers) > 0 && err != nil {
		cli.Note("%v", err)
		return peers, nil
	}
	if len(peers) == 0 && err == nil {
		_, err = node.Finder().Await(ctx)
	}
	return peers, err
}
