package cli

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/internal/discovery/wire"
)

// settings are the global flags.
type settings struct {
	groups, locators, interfaces, stores []string
	state, configFile                    string
	timeout                              time.Duration
	multicast, json, verbose             bool
}

func (s *settings) declare(flags *pflag.FlagSet) {
	flags.Var(&listValue{&s.groups, wire.CheckGroup}, "group", "the group to join, by `NAME`; repeatable (default public)")
	flags.Var(&listValue{&s.locators, checkLocator}, "locator", "a server's `HOST[:PORT]`, in place of multicast; repeatable")
	flags.BoolVar(&s.multicast, "multicast", false, "keep multicast on beside --locator")
	flags.Var(&listValue{&s.interfaces, checkPattern}, "iface", "use only the interfaces that match `PATTERN`; lo stays on this machine")
	flags.StringVar(&s.state, "state", "", "keep identity and a server's data in `DIR` (default: the user's state directory)")
	flags.Var(&listValue{&s.stores, nil}, "store", "the store's `NAME` or ID; repeat it for a spread space (default \"default\")")
	flags.StringVar(&s.configFile, "config", "", "read settings from a TOML `FILE`")
	flags.Var(newDuration(&s.timeout, 2*time.Second), "timeout", "how long a one-shot command looks for a server")
	flags.BoolVar(&s.json, "json", false, "print one JSON object per line")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "log details to stderr")
}

func checkLocator(locator string) error {
	_, err := discovery.ParseLocator(locator)
	return err
}

func checkPattern(pattern string) error { return network.CheckPatterns([]string{pattern}) }

func (s *settings) joinOptions() []djinn.Option {
	options := []djinn.Option{
		djinn.IgnoreEnvironment(),
		djinn.Group(s.groups...),
		djinn.Locator(s.locators...),
		djinn.Interfaces(s.interfaces...),
		djinn.Store(s.stores...),
		djinn.State(s.state),
		djinn.Timeout(s.timeout),
		djinn.Logger(s.newLogger(slog.LevelWarn)),
	}
	if s.multicast {
		options = append(options, djinn.Multicast())
	}
	return options
}

// newLogger returns a logger of everything from level up, or of all with --verbose.
func (s *settings) newLogger(level slog.Level) *slog.Logger {
	if s.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

// readsNoSettings is the annotation of a command that must work whatever the variables and the file hold.
var readsNoSettings = map[string]string{"settings": "none"}

// settle fills the flags that cmd's command line left unset, from variables and then from the config file.
func (a *app) settle(cmd *cobra.Command) error {
	defer func() { a.logger = a.newLogger(slog.LevelInfo) }()
	if cmd.Annotations["settings"] == "none" || cmd.Name() == "help" || cmd.Name() == cobra.ShellCompRequestCmd {
		return nil
	}
	flags := settingFlags(cmd.Root(), cmd == serveOf(cmd))
	if err := config.FromEnvironment(append(flags, cmd.Root().PersistentFlags().Lookup("config"))...); err != nil || a.configFile == "" {
		return err
	}
	file, err := config.Load(a.configFile)
	if err != nil {
		return err
	}
	return fillFromFile(file, cmd.Root(), flags)
}

// fillFromFile sets flags from file. The keys of serve are known to every command, so that one file serves all.
func fillFromFile(file *config.Table, root *cobra.Command, flags []*pflag.Flag) error {
	if _, ok := file.Table("serve"); ok {
		return file.Errorf("serve", "the file has no tables: remove [serve], and keep its keys")
	}
	var keys []string
	for _, flag := range settingFlags(root, true) {
		keys = append(keys, flag.Name)
	}
	return errors.Join(file.Only(keys...), file.Fill(flags...))
}

// settingFlags lists the flags that the config file can set.
func settingFlags(root *cobra.Command, withServe bool) (flags []*pflag.Flag) {
	add := func(flag *pflag.Flag) {
		if flag.Name != "config" && flag.Name != "help" {
			flags = append(flags, flag)
		}
	}
	root.PersistentFlags().VisitAll(add)
	if withServe {
		serveOf(root).LocalFlags().VisitAll(add)
	}
	return flags
}

func serveOf(cmd *cobra.Command) *cobra.Command {
	siblings := cmd.Root().Commands()
	return siblings[slices.IndexFunc(siblings, func(c *cobra.Command) bool { return c.Name() == "serve" })]
}
