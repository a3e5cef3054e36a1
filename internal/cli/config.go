package cli

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/cli/config"
)

func init() { commands = append(commands, configCommand) }

func configCommand(a *app) *cobra.Command {
	var servicesFile string
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a config file or a file of services, and start nothing",
		Long: `Check FILE, or else the file of --config or DJINN_CONFIG. A file with [[service]]
tables is checked as one for "register --file". With no file, check the variables.`,
		Example: `  djinn config check /etc/djinn.toml
  djinn config check services.toml`,
		Args:        cobra.MaximumNArgs(1),
		Annotations: readsNoSettings,
		RunE: func(cmd *cobra.Command, args []string) error {
			path := cmp.Or(append(args, servicesFile, a.configFile, os.Getenv(config.Variable("config")))...)
			summary, err := a.checkFile(cmd.Root(), path, servicesFile != "")
			if err != nil {
				return err
			}
			return a.out.record(map[string]any{"file": path, "ok": true}, summary)
		},
	}
	check.Flags().StringVar(&servicesFile, "file", "", "check a `FILE` of services")
	cmd := &cobra.Command{Use: "config", Short: "Check files of settings"}
	cmd.AddCommand(check)
	return cmd
}

// checkFile lets the file beat the variables, so that they hide none of its faults.
func (a *app) checkFile(root *cobra.Command, path string, ofServices bool) (summary string, err error) {
	flags := settingFlags(root, true)
	summary = "there is no config file; the variables are ok"
	if path != "" {
		file, err := config.Load(path)
		if err != nil {
			return "", err
		}
		if ofServices || file.Value("service") != nil || file.Value("services") != nil {
			services, err := readServices(file)
			return path + ": ok, " + counted(len(services), "service"), err
		}
		if err := fillFromFile(file, root, flags); err != nil {
			return "", err
		}
		summary = path + ": ok"
	}
	if err := config.FromEnvironment(flags...); err != nil {
		return "", err
	}
	_, err = a.serverConfig()
	for _, options := range a.nodeOptions {
		_, optionErr := options()
		err = errors.Join(err, optionErr)
	}
	return summary, err
}
