//go:build lab

package main

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
)

// listenOnHost accepts connections at addr on host, and tells each the host's name.
func listenOnHost(t *testing.T, host *lab.Host, addr string) {
	t.Helper()
	ctx := host.Context(t.Context())
	listener, err := network.From(ctx).Listen(ctx, addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, host.Name())
			_ = conn.Close()
		}
	}()
}

// whoAnswers returns the name of the host that from reaches at addr.
func whoAnswers(t *testing.T, from *lab.Host, addr string) string {
	t.Helper()
	ctx := from.Context(t.Context())
	conn, err := network.From(ctx).Dial(ctx, strings.TrimSpace(addr))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	name, _ := io.ReadAll(conn)
	return string(name)
}

func TestLabThreeHostsWithNoConfiguration(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, printer, desk := l.Host("hub"), l.Host("printer"), l.Host("desk")
	listenOnHost(t, printer, ":631")

	// The server comes last, which is the hardest order.
	watch := desk.Start(binary, "watch")
	watch.Stderr.Await("waiting for a server")
	printer.Start(binary, "register", "printer", "--port", "631", "Location.room=201", "ppm=30", "--no-peers")
	hub.Start(binary, "serve").Stderr.Await(`msg=serving .* interfaces=all`)

	id := watch.Stdout.Await(`added +printer +printer +\S+ +(\S+)`)[1]
	if name := whoAnswers(t, desk, desk.Run(binary, "find", "printer", "ppm>=20", "--addr")); name != "printer" {
		t.Errorf("the address reaches %q", name)
	}

	printer.Unplug()
	pulled := time.Now()
	watch.Stdout.Await(`removed +printer .*` + id + ` +\(expired\)`)
	const lease, slack = 10 * time.Second, 2 * time.Second
	if took := time.Since(pulled); took > lease+slack {
		t.Errorf("the printer went after %v", took)
	}
	printer.Plug()
	watch.Stdout.Await(`added +printer .*` + id)
	proc.Eventually(t, "the printer's LAN address", func() bool {
		return strings.Contains(desk.Run(binary, "find", "printer"), printer.Addr().String()+":631")
	})
}

func TestLabAPausedRegistrarDropsOnlyTheDead(t *testing.T) {
	t.Parallel()
	const living, dying, lease = 195, 5, 2 * time.Second
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, rack, desk := l.Host("hub"), l.Host("rack"), l.Host("desk")
	register := func(name string, count int) *proc.Process {
		var file strings.Builder
		for i := range count {
			fmt.Fprintf(&file, "[[service]]\ntype = 'sensor'\nname = '%s-%d'\nlease = '%v'\n", name, i, lease)
		}
		cmd := rack.Command(binary, "register", "--file", "/dev/stdin")
		cmd.Stdin = strings.NewReader(file.String())
		return proc.Start(t, cmd)
	}
	server := hub.Start(binary, "serve")
	watch := desk.Start(binary, "watch", "sensor")
	register("living", living)
	doomed := register("dying", dying)
	for range living + dying {
		watch.Stdout.Await(" added ")
	}

	server.Signal(syscall.SIGSTOP)
	doomed.Kill()
	time.Sleep(4 * lease) // the fault itself
	server.Signal(syscall.SIGCONT)

	for range dying {
		watch.Stdout.Await(" removed +sensor +dying-")
	}
	// Once a later item has come and expired, every lease from before the pause has been tested.
	desk.Run(binary, "register", "sensor", "--name", "marker", "--detach", "--lease", lease.String())
	watch.Stdout.Await(" removed +sensor +marker")
	if seen := watch.Stdout.String(); strings.Count(seen, " removed ") != dying+1 || strings.Count(seen, " added ") != living+dying+1 {
		t.Errorf("the watcher saw %d removals and %d additions", strings.Count(seen, " removed "), strings.Count(seen, " added "))
	}
	if left := strings.Count(desk.Run(binary, "find", "sensor", "--json"), "\n"); left != living {
		t.Errorf("%d services are left, want %d", left, living)
	}
}

func TestLabTheLANAddressComesBeforeDocker(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	web, desk := l.Host("web"), l.Host("desk")
	for _, host := range []*lab.Host{web, desk} {
		host.Attach("docker0", l.LAN("containers-of-"+host.Name())).SetAddr("172.17.0.1/16")
		listenOnHost(t, host, ":8080")
	}
	web.Start(binary, "serve")
	web.Start(binary, "register", "web", "--port", "8080")

	addr := desk.Run(binary, "find", "web", "--addr", "--wait", "20s")
	if want := net.JoinHostPort(web.Addr().String(), "8080"); addr != want+"\n" || whoAnswers(t, desk, addr) != "web" {
		t.Errorf("find printed %q, want %s", addr, want)
	}
	addrs := decodeLines[lookup.Item](t, desk.Run(binary, "find", "web", "--json"))[0].Addrs("")
	if slices.ContainsFunc(addrs, func(addr string) bool { return strings.HasPrefix(addr, "127.") }) {
		t.Errorf("another machine was handed loopback: %v", addrs)
	}
}
