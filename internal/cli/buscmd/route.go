package buscmd

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/bus/router"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/cli"
)

func (c Commands) Route() *cobra.Command {
	var to string
	var config router.Config
	cmd := &cobra.Command{
		Use:   "route --to URL",
		Short: "Join this LAN's bus to another's, or to NATS",
		Long: `Pass bus messages between this LAN and a server of another (djinn://HOST[:PORT]) or
a NATS server (nats://HOST[:PORT], or tls:// for NATS over TLS), until stopped.

With no filter every subject passes both ways. With any, only those named do.
Replies to requests always pass.`,
		Example: `  djinn route --to djinn://plant-b.example.com --export 'alarm.>' --import 'order.*.new'
  djinn route --to nats://hub.example.com --export 'sensor.>'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkRouteURL(to); err != nil {
				return cli.UsageError(cmd, err)
			}
			return cli.UntilStopped(cmd.Context(), c.forward(cmd.Context(), to, config))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&to, "to", "", "the `URL` of the far end")
	flags.Var(cli.List(&config.Import, subject.CheckPattern), "import", "let subjects that match `PATTERN` enter this LAN")
	flags.Var(cli.List(&config.Export, subject.CheckPattern), "export", "let subjects that match `PATTERN` leave this LAN")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

// checkRouteURL never repeats a password, as the error of a flag's own check would.
func checkRouteURL(url string) error {
	switch scheme, host, _ := strings.Cut(url, "://"); {
	case host != "" && scheme == "djinn" && !strings.Contains(host, "@"):
		_, err := discovery.ParseLocator(url)
		return err
	case host != "" && (scheme == "nats" || scheme == "tls"):
		return nil
	}
	return errors.New("--to: give djinn://HOST[:PORT] or nats://[USER:PASSWORD@]HOST[:PORT]")
}

func (c Commands) forward(ctx context.Context, to string, config router.Config) error {
	node, err := c.PatientNode(ctx)
	if err != nil {
		return err
	}
	ctx = node.Context(ctx)
	config.Local, config.Logger = node.Finder(), c.Logger
	if !strings.HasPrefix(to, "djinn://") {
		return router.ToNATS(ctx, config, to)
	}
	far, err := discovery.NewFinder(ctx, discovery.Config{Locators: []string{to}, Interfaces: c.Interfaces, Logger: c.Logger})
	if err != nil {
		return err
	}
	defer far.Close()
	return router.ToDjinn(ctx, config, far)
}
