// Package servercmd holds the commands that run a server, set it up and check it.
package servercmd

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/memory"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/server"
)

// Commands builds the commands. Each exported method gives the one of its name.
type Commands struct {
	*cli.App
	flags serveFlags
}

func (c *Commands) Serve() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server: the registrar, and the services beside it",
		Long: `Run a server. One machine of a group needs to; run a second to survive the loss of the first.

Each flag can also be a variable (--announce-every is DJINN_ANNOUNCE_EVERY) or a
key in the file of --config. SIGINT and SIGTERM stop the server; SIGHUP does not.

A default marked * is the one at --max-memory 4GiB, and is in proportion to the budget.`,
		Example: `  djinn serve
  djinn serve --group lab --state /var/lib/djinn
  djinn serve --iface lo --memory      # this machine only, and nothing on disk`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.runServer(cmd.Context()) },
	}
	c.flags.declare(cmd.Flags())
	return cmd
}

func (c *Commands) logServing(s *server.Server, config server.Config) {
	where := []any{"addr", s.Addr()}
	// With no host to listen at, Addr gives only one of the addresses.
	if config.Listen == "" || config.Listen[0] == ':' {
		where = append(where, "interfaces", cmp.Or(strings.Join(config.Interfaces, ","), "all"))
	}
	groups := cmp.Or(strings.Join(config.Groups, ","), discovery.DefaultGroup)
	c.Logger.Info("serving", append(where, "groups", groups, "id", s.ID(), "version", c.Version, "max-memory", memory.Budget(config.MaxMemory))...)
}

func (c *Commands) runServer(ctx context.Context) error {
	config, err := c.serverConfig()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var governing sync.WaitGroup
	defer governing.Wait()
	defer stop()
	governing.Go(func() { memory.Budget(config.MaxMemory).Govern(ctx, c.Logger) })
	hangup := cli.Hangups(ctx)
	s, err := server.Start(ctx, config)
	if err != nil {
		return cli.UntilStopped(ctx, err)
	}
	defer s.Close()
	c.logServing(s, config)
	for {
		select {
		case <-ctx.Done():
			return s.Close()
		case <-hangup:
			c.reloadKeys(secure.From(s.Node().Context(ctx)))
		}
	}
}

// reloadKeys has nothing to do in an open group, whose credentials are nil.
func (c *Commands) reloadKeys(credentials *secure.Credentials) {
	if err := credentials.Reload(); err != nil {
		c.Logger.Error("reload failed", "error", err)
	} else if credentials != nil {
		c.Logger.Info("reloaded the keys and rules")
	}
}
