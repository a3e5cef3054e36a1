// Package demo lets an example run as one device, or as a whole site with a server of its own.
// A site stays on the loopback, in a private group, unless --iface or --group says otherwise.
package demo

import (
	"bufio"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/server"
)

// spawned is set for a device that a Site started, which ends with its standard input.
const spawned = "DEMO_SPAWNED"

// RunDevice calls run with a node in the group that the flags and the DJINN_*
// variables name. The server may start later.
func RunDevice(ctx context.Context, run func(context.Context, *djinn.Node) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if os.Getenv(spawned) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // However it ends, the site has gone.
			stop()
		}()
	}
	node, err := djinn.Join(ctx, append(cmdline.JoinOptions(), djinn.Timeout(time.Minute), djinn.Logger(quiet()))...)
	if err != nil {
		return err
	}
	defer node.Close()
	return run(ctx, node)
}

func quiet() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
}

// A Site is a server of its own, and copies of this program as its devices.
type Site struct {
	// Dir is a directory that lasts as long as the site.
	Dir     string
	config  server.Config
	server  *server.Server
	devices []*Device
}

// RunSite starts a site and calls run. Then it kills the devices and stops the server.
func RunSite(ctx context.Context, run func(context.Context, *Site) error) error {
	return runPrivate(ctx, false, run)
}

// RunGroup starts a site for devices in this process, and calls run with the
// options under which they find its server: by multicast.
func RunGroup(ctx context.Context, run func(context.Context, ...djinn.Option) error) error {
	return runPrivate(ctx, true, func(ctx context.Context, s *Site) error {
		return run(ctx, djinn.IgnoreEnvironment(), djinn.Group(s.config.Groups...), djinn.Interfaces(s.config.Interfaces...), djinn.State(s.Dir))
	})
}

// ServerConfig describes a server that keeps nothing, and that nobody can find unless --group or --iface is given.
func ServerConfig(privateGroup string) server.Config {
	if cmdline.Locators != nil {
		cmdline.Misused("--locator is for joining a running server, and this starts its own")
	}
	config := server.Config{
		Groups: cmdline.Groups, Interfaces: cmdline.Interfaces, Listen: ":0", Memory: true, Logger: quiet(),
		NoMulticast: cmdline.Groups == nil && cmdline.Interfaces == nil,
	}
	if config.Groups == nil {
		config.Groups = []string{privateGroup}
	}
	if config.Interfaces == nil {
		config.Interfaces, config.Listen = []string{"lo"}, "127.0.0.1:0"
	}
	return config
}

// runPrivate gives the server a state directory and a store's name that no other has, even in a shared group.
func runPrivate(ctx context.Context, multicast bool, run func(context.Context, *Site) error) error {
	private := "demo-" + strings.ToLower(rand.Text()[:8])
	config := ServerConfig(private)
	dir, err := os.MkdirTemp("", "djinn-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	config.State, config.Store.Name, config.NoMulticast = dir, private, config.NoMulticast && !multicast
	srv, err := server.Start(ctx, config)
	if err != nil {
		return err
	}
	defer srv.Close()
	site := &Site{Dir: dir, config: config, server: srv}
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
	cmd.Env = append(cmd.Env, spawned+"=1", "DJINN_LOCATOR="+s.server.Addr(), "DJINN_STATE="+s.Dir, "DJINN_STORE="+s.config.Store.Name,
		"DJINN_GROUP="+strings.Join(s.config.Groups, ","), "DJINN_IFACE="+strings.Join(s.config.Interfaces, ","))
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
