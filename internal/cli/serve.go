package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/server"
)

func init() { commands = append(commands, serveCommand) }

func serveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server: the registrar, and the services beside it",
		Long: `Run a server. One machine of a group needs to; run a second to survive the loss of the first.

Each flag can also be a variable (--announce-every is DJINN_ANNOUNCE_EVERY) or a
key in the file of --config. SIGINT and SIGTERM stop the server; SIGHUP does not.`,
		Example: `  djinn serve
  djinn serve --group lab --state /var/lib/djinn
  djinn serve --iface lo --memory      # this machine only, and nothing on disk`,
		Args: cobra.NoArgs,
	}
	var config server.Config
	flags := cmd.Flags()
	flags.Var(&textValue{&config.Listen, checkListen}, "listen", "accept connections at `ADDR` (default :7160, or a free port if that is busy)")
	flags.Var(&textValue{&config.Advertise, checkDialable}, "advertise", "announce `HOST:PORT` in place of this machine's addresses")
	flags.Var(newDuration(&config.AnnounceEvery, 0), "announce-every", "repeat the announcement this often")
	flags.BoolVar(&config.Memory, "memory", false, "keep nothing on disk")
	declareLimits(flags, &config.Limits)
	var finishers []func() error
	for _, declare := range serveFlags {
		if finish := declare(a, flags, &config); finish != nil {
			finishers = append(finishers, finish)
		}
	}
	a.serverConfig = func() (server.Config, error) {
		config.Groups, config.Interfaces, config.Locators = a.groups, a.interfaces, a.locators
		config.NoMulticast = len(a.locators) > 0 && !a.multicast
		config.State, config.Logger = a.state, a.logger
		for _, finish := range finishers {
			if err := finish(); err != nil {
				return config, err
			}
		}
		return config, nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context()) }
	return cmd
}

func declareLimits(flags *pflag.FlagSet, limits *server.Limits) {
	flags.Var((*countValue)(&limits.Connections), "max-connections", "the most open connections (default 16384)")
	flags.Var((*countValue)(&limits.Calls), "max-calls", "the most calls in progress on one connection (default 16384)")
	flags.Var((*countValue)(&limits.CallMemory), "max-call-memory", "the most bytes that calls in progress hold (default 268435456)")
	flags.Var((*countValue)(&limits.Items), "max-items", "the most registered items (default 250000)")
	flags.Var((*countValue)(&limits.ItemBytes), "max-item-bytes", "the most bytes in all items together (default 268435456)")
	flags.Var((*countValue)(&limits.Watches), "max-watches", "the most watches of the registrar (default 32768)")
}

func (a *app) logServing(s *server.Server, config server.Config) {
	where := []any{"addr", s.Addr()}
	// With no host to listen at, Addr gives only one of the addresses.
	if config.Listen == "" || config.Listen[0] == ':' {
		where = append(where, "interfaces", cmp.Or(strings.Join(config.Interfaces, ","), "all"))
	}
	groups := cmp.Or(strings.Join(config.Groups, ","), discovery.DefaultGroup)
	a.logger.Info("serving", append(where, "groups", groups, "id", s.ID(), "version", version())...)
}

func (a *app) serve(ctx context.Context) error {
	config, err := a.serverConfig()
	if err != nil {
		return err
	}
	hangup := hangups(ctx)
	s, err := server.Start(ctx, config)
	if err != nil {
		return untilStopped(ctx, err)
	}
	defer s.Close()
	a.logServing(s, config)
	for _, started := range serveStarted {
		if err := started(ctx, a, s); err != nil {
			return untilStopped(ctx, err)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return s.Close()
		case <-hangup:
			for _, reload := range serveHangups {
				if err := reload(ctx, a, s); err != nil {
					a.logger.Error("reload failed", "error", err)
				}
			}
		}
	}
}
