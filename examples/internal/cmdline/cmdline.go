// Package cmdline gives every example the same flags. It is apart from package
// demo so that a program that is only a device links no server.
package cmdline

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/djinn/djinn"
)

// These hold the flags, once Main has parsed them.
var (
	Groups, Interfaces, Locators []string
	Name                         string
)

// Main parses the flags and calls run, whose context ends on an interrupt.
// Usage opens the help, and nameUsage says what --name names in this example.
func Main(usage, nameUsage string, run func(ctx context.Context) error) {
	list(&Groups, "group", "the group's `name`")
	list(&Interfaces, "iface", "use only the interfaces that match `pattern`; lo stays on this machine")
	list(&Locators, "locator", "a running server's `host[:port]`, in place of multicast")
	flag.StringVar(&Name, "name", "", nameUsage)
	flag.CommandLine.Init("", flag.ContinueOnError)
	flag.CommandLine.SetOutput(io.Discard)
	switch err := flag.CommandLine.Parse(os.Args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		flag.CommandLine.SetOutput(os.Stdout)
		flag.PrintDefaults()
		return
	case err != nil:
		Misused("%v", err)
	case flag.NArg() > 0:
		Misused("%q is not a flag", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

// list declares a flag that may be repeated. It refuses "", so that --iface "$UNSET" does not join every network.
func list(values *[]string, name, usage string) {
	flag.Func(name, usage, func(value string) error {
		if value == "" {
			return errors.New("it is empty")
		}
		*values = append(*values, value)
		return nil
	})
}

// Misused reports bad usage, and exits.
func Misused(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s (see --help)\n", filepath.Base(os.Args[0]), fmt.Sprintf(format, args...))
	os.Exit(2)
}

// JoinOptions returns what the flags ask of a node. The DJINN_* variables fill in the rest.
func JoinOptions() []djinn.Option {
	return []djinn.Option{djinn.Group(Groups...), djinn.Interfaces(Interfaces...), djinn.Locator(Locators...)}
}
