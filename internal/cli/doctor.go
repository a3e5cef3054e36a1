package cli

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/discovery/doctor"
)

func init() { commands = append(commands, doctorCommand) }

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find out why this machine does not reach a server",
		Long: `Check the interfaces, multicast, and each server's group, port and key, and say
what to do about each fault. It listens for as long as --timeout.

Exit status: 0 all is well, 3 no server in reach, 4 the keys do not match,
6 a server is in reach but something else is at fault.`,
		Example: `  djinn doctor
  djinn doctor --group lab --key-file site.key
  djinn doctor --locator hub.example.com --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := a.newLogger(slog.LevelError)
			credentials, err := secure.Load(secure.Files{Key: keyFiles.KeyFile}, logger)
			if err != nil {
				return err
			}
			result, err := doctor.Examine(secure.With(cmd.Context(), credentials), discovery.Config{
				Groups: a.groups, Locators: a.locators, Interfaces: a.interfaces, Multicast: a.multicast, Logger: logger,
			}, a.timeout)
			if err != nil {
				return err
			}
			for _, finding := range result.Findings {
				if err := a.printFinding(finding); err != nil {
					return err
				}
			}
			if result.Err != nil {
				return exitStatus(statusOf(result.Err))
			}
			return nil
		},
	}
}

func (a *app) printFinding(f doctor.Finding) error {
	err := a.out.record(f, fmt.Sprintf("%-7s", f.Level), strings.TrimSpace(f.Check+" "+f.Subject)+": "+f.Detail)
	if err != nil || a.json || f.Remedy == "" {
		return err
	}
	return a.out.line("       ", "-> "+f.Remedy)
}
