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
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/cli/config"
	"github.com/djinn/djinn/internal/discovery/wire"
)

// Settings are the global flags. These and the flags of serve are also variables and keys of
// the config file. A usage text that names the value `FILE` or `DIR` makes it a path relative to that file.
type Settings struct {
	Groups, Locators, Interfaces, Stores []string
	State, ConfigFile                    string
	// Keys holds --key-file and --acl-file.
	Keys                              secure.Files
	Timeout                           time.Duration
	Multicast, NoPeers, JSON, verbose bool
}

func (s *Settings) declare(flags *pflag.FlagSet) {
	flags.Var(List(&s.Groups, wire.CheckGroup), "group", "the group to join, by `NAME`; repeatable (default public)")
	flags.Var(List(&s.Locators, checkLocator), "locator", "a server's `HOST[:PORT]`, in place of multicast; repeatable")
	flags.BoolVar(&s.Multicast, "multicast", false, "keep multicast on beside --locator")
	flags.BoolVar(&s.NoPeers, "no-peers", false, "without a server, neither ask other nodes nor answer them")
	flags.Var(List(&s.Interfaces, checkPattern), "iface", "use only the interfaces that match `PATTERN`; lo stays on this machine")
	flags.StringVar(&s.State, "state", "", "keep identity and a server's data in `DIR` (default: the user's state directory)")
	flags.Var(List(&s.Stores, nil), "store", "the store's `NAME` or ID; repeat it for a spread space (default \"default\")")
	flags.StringVar(&s.ConfigFile, "config", "", "read settings from a TOML `FILE`")
	flags.Var(Duration(&s.Timeout, 2*time.Second), "timeout", "how long a one-shot command looks for a server or a peer")
	flags.BoolVar(&s.JSON, "json", false, "print one JSON object per line")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "log details to stderr")
	flags.Var(Text(&s.Keys.Key, checkNamed), "key-file", "lock the group with a `FILE` from \"key new\" or \"ca issue\"")
	flags.Var(Text(&s.Keys.ACL, checkNamed), "acl-file", "allow identities only what `FILE` lists")
}

// UsesMulticast reports whether servers are looked for by multicast, and not by locator alone.
func (s *Settings) UsesMulticast() bool { return len(s.Locators) == 0 || s.Multicast }

// checkNamed keeps `--key-file "$UNSET"` from leaving a group open.
func checkNamed(path string) error {
	if path == "" {
		return errors.New("the file's name is empty")
	}
	return nil
}

func checkLocator(locator string) error {
	_, err := discovery.ParseLocator(locator)
	return err
}

func checkPattern(pattern string) error { return network.CheckPatterns([]string{pattern}) }

func (s *Settings) joinOptions() []djinn.Option {
	options := []djinn.Option{
		djinn.IgnoreEnvironment(),
		djinn.Group(s.Groups...),
		djinn.Locator(s.Locators...),
		djinn.Interfaces(s.Interfaces...),
		djinn.Store(s.Stores...),
		djinn.State(s.State),
		djinn.KeyFile(s.Keys.Key),
		djinn.ACLFile(s.Keys.ACL),
		djinn.Timeout(s.Timeout),
		djinn.Logger(s.NewLogger(slog.LevelWarn)),
	}
	if s.Multicast {
		options = append(options, djinn.Multicast())
	}
	if s.NoPeers {
		options = append(options, djinn.NoPeers())
	}
	return options
}

// NewLogger returns a logger of everything from level up, or of all with --verbose.
func (s *Settings) NewLogger(level slog.Level) *slog.Logger {
	if s.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

// ReadsNoSettings is the annotation of a command that must work whatever the variables and the file hold.
var ReadsNoSettings = map[string]string{"settings": "none"}

// LoadSettings fills the flags that cmd's command line left unset, from variables and then from the config file.
func (a *App) LoadSettings(cmd *cobra.Command) error {
	defer func() { a.Logger = a.NewLogger(slog.LevelInfo) }()
	if cmd.Annotations["settings"] == "none" || cmd.Name() == "help" || cmd.Name() == cobra.ShellCompRequestCmd {
		return nil
	}
	flags := SettingFlags(cmd.Root(), cmd == serveOf(cmd))
	if err := config.FromEnvironment(append(flags, cmd.Root().PersistentFlags().Lookup("config"))...); err != nil || a.ConfigFile == "" {
		return err
	}
	file, err := config.Load(a.ConfigFile)
	if err != nil {
		return err
	}
	return FillFromFile(file, cmd.Root(), flags)
}

// FillFromFile sets flags from file. The keys of serve are known to every command, so that one file serves all.
func FillFromFile(file *config.Table, root *cobra.Command, flags []*pflag.Flag) error {
	if _, ok := file.Table("serve"); ok {
		return file.Errorf("serve", "the file has no tables: remove [serve], and keep its keys")
	}
	keys := collect.Map(SettingFlags(root, true), func(flag *pflag.Flag) string { return flag.Name })
	return errors.Join(file.Only(keys...), file.Fill(flags...))
}

// SettingFlags lists the flags that the config file can set.
func SettingFlags(root *cobra.Command, withServe bool) (flags []*pflag.Flag) {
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
