// Package demo lets an example run as one device, or as a whole site on the loopback.
package demo

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/server"
)

// spawned is set for a device that a Site started, which ends with its standard input.
const spawned = "DEMO_SPAWNED"

// joinOptions holds what the flags --group, --locator and --iface ask for.
var joinOptions []djinn.Option

// Main parses the flags and calls run, whose context ends on an interrupt.
func Main(usage string, run func(ctx context.Context) error) {
	for name, option := range map[string]func(...string) djinn.Option{"group": djinn.Group, "locator": djinn.Locator, "iface": djinn.Interfaces} {
		flag.Func(name, "for a separate device: as $DJINN_"+strings.ToUpper(name), func(value string) error {
			joinOptions = append(joinOptions, option(value))
			return nil
		})
	}
	flag.Usage = func() {
		fmt.Fprint(flag.CommandLine.Output(), usage)
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() > 0 {
		Misused("%q is not a flag", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if os.Getenv(spawned) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // However it ends, the site has gone.
			stop()
		}()
	}
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

// Misused reports bad usage, and exits.
func Misused(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s (see --help)\n", filepath.Base(os.Args[0]), fmt.Sprintf(format, args...))
	os.Exit(2)
}

// RunDevice calls run with a node in the group that the flags and the DJINN_*
// variables name. The server may start later.
func RunDevice(ctx context.Context, run func(context.Context, *djinn.Node) error) error {
	node, err := djinn.Join(ctx, append(joinOptions, djinn.Timeout(time.Minute), djinn.Logger(quiet()))...)
	if err != nil {
		return err
	}
	defer node.Close()
	return run(ctx, node)
}

func quiet() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
}

// A Site is a private server on the loopback, and copies of this program as its devices.
type Site struct {
	// Dir is a directory that lasts as long as the site.
	Dir     string
	server  *server.Server
	devices []*Device
}

// RunSite starts a site and calls run. Then it kills the devices and stops the server.
func RunSite(ctx context.Context, run func(context.Context, *Site) error) error {
	return runPrivate(ctx, false, run)
}

// RunGroup starts a site for devices in this process, and calls run with the
// options under which they find its server: by multicast, on the loopback alone.
func RunGroup(ctx context.Context, run func(context.Context, ...djinn.Option) error) error {
	return runPrivate(ctx, true, func(ctx context.Context, s *Site) error {
		return run(ctx, djinn.IgnoreEnvironment(), djinn.Group(filepath.Base(s.Dir)), djinn.Interfaces("lo"), djinn.State(s.Dir))
	})
}

// runPrivate gives the server a group and a state directory that keep it apart from anything else here.
func runPrivate(ctx context.Context, multicast bool, run func(context.Context, *Site) error) error {
	dir, err := os.MkdirTemp("", "djinn-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	srv, err := server.Start(ctx, server.Config{
		Groups: []string{filepath.Base(dir)}, Interfaces: []string{"lo"}, Listen: "127.0.0.1:0", NoMulticast: !multicast,
		State: dir, Memory: true, Logger: quiet(),
	})
	if err != nil {
		return err
	}
	defer srv.Close()
	site := &Site{Dir: dir, server: srv}
	defer func() {
		for _, d := range site.devices {
			d.Kill()
		}
	}()
	return run(ctx, site)
}

// A Device is a process of a Site.
type Device struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start runs this program with args, and calls heard with each line that it prints.
func (s *Site) Start(heard func(line string), args ...string) (*Device, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DJINN_") })
	cmd.Env = append(cmd.Env, spawned+"=1", "DJINN_IFACE=lo", "DJINN_LOCATOR="+s.server.Addr(), "DJINN_STATE="+s.Dir)
	cmd.Stderr = os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	d := &Device{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			heard(lines.Text())
		}
		d.err = cmd.Wait()
	}()
	s.devices = append(s.devices, d)
	return d, nil
}

// Done is closed when the device has ended.
func (d *Device) Done() <-chan struct{} { return d.done }

// Wait waits for the device to end, and reports whether it failed.
func (d *Device) Wait(ctx context.Context) error {
	select {
	case <-d.done:
		return d.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Kill ends the device with no chance to say goodbye.
func (d *Device) Kill() {
	_ = d.cmd.Process.Kill() // It may have ended already.
	<-d.done
}
