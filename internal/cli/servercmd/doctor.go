package servercmd

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/discovery/doctor"
)

func (c *Commands) Doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find out why this machine does not reach a server",
		Long: `Check the interfaces, multicast, each server's group, port and key, and each store,
and say what to do about each fault. It listens for as long as --timeout.

Exit status: 0 all is well, 3 no server in reach, 4 the keys do not match,
6 a server is in reach but something else is at fault.`,
		Example: `  djinn doctor
  djinn doctor --group lab --key-file site.key
  djinn doctor --locator hub.example.com --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := c.NewLogger(slog.LevelError)
			credentials, err := secure.Load(secure.Files{Key: c.Keys.Key}, logger)
			if err != nil {
				return err
			}
			result, err := doctor.Examine(secure.With(cmd.Context(), credentials), discovery.Config{
				Groups: c.Groups, Locators: c.Locators, Interfaces: c.Interfaces, Multicast: c.Multicast, Logger: logger,
			}, c.Timeout)
			if err != nil {
				return err
			}
			for _, finding := range result.Findings {
				if err := c.printFinding(finding); err != nil {
					return err
				}
			}
			if result.Err != nil {
				return cli.ExitStatus(cli.StatusOf(result.Err))
			}
			return nil
		},
	}
}

func (c *Commands) printFinding(f doctor.Finding) error {
	err := c.Out.Record(f, fmt.Sprintf("%-7s", f.Level), strings.TrimSpace(f.Check+" "+f.Subject)+": "+f.Detail)
	if err != nil || c.JSON || f.Remedy == "" {
		return err
	}
	return c.Out.Line("       ", "-> "+f.Remedy)
}
