package servercmd

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/internal/cli/lookupcmd"
)

func (c *Commands) Config() *cobra.Command {
	var servicesFile string
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a config file or a file of services, and start nothing",
		Long: `Check FILE, or else the file of --config or DJINN_CONFIG. A file with [[service]]
tables is checked as one for "register --file". With no file, check the variables.`,
		Example: `  djinn config check /etc/djinn.toml
  djinn config check services.toml`,
		Args:        cobra.MaximumNArgs(1),
		Annotations: cli.ReadsNoSettings,
		RunE: func(cmd *cobra.Command, args []string) error {
			path := cmp.Or(append(args, servicesFile, c.ConfigFile, os.Getenv(config.Variable("config")))...)
			summary, err := c.checkFile(cmd.Root(), path, servicesFile != "")
			if err != nil {
				return err
			}
			return c.Out.Record(map[string]any{"file": path, "ok": true}, summary)
		},
	}
	check.Flags().StringVar(&servicesFile, "file", "", "check a `FILE` of services")
	return cli.Parent(&cobra.Command{Use: "config", Short: "Check files of settings"}, check)
}

// checkFile lets the file beat the variables, so that they hide none of its faults.
func (c *Commands) checkFile(root *cobra.Command, path string, ofServices bool) (summary string, err error) {
	flags := cli.SettingFlags(root, true)
	summary = "there is no config file; the variables are ok"
	if path != "" {
		file, err := config.Load(path)
		if err != nil {
			return "", err
		}
		if ofServices || file.Value("service") != nil || file.Value("services") != nil {
			n, err := lookupcmd.CountServices(file)
			return path + ": ok, " + cli.Counted(n, "service"), err
		}
		if err := cli.FillFromFile(file, root, flags); err != nil {
			return "", err
		}
		summary = path + ": ok"
	}
	if err := config.FromEnvironment(flags...); err != nil {
		return "", err
	}
	_, err = c.serverConfig()
	return summary, err
}
