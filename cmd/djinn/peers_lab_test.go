//go:build lab

package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabFiveHostsWithAndWithoutAServer(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, desk := l.Host("hub"), l.Host("desk")
	a, b, c := l.Host("a"), l.Host("b"), l.Host("c")
	listenOnHost(t, a, ":631")
	watch := desk.Start(binary, "watch", "printer")
	var names []string
	switchOn := func(host *lab.Host, name string, flags ...string) *proc.Process {
		names = append(names, name)
		holder := host.Start(binary, append([]string{"register", "printer", "--name", name, "--port", "631"}, flags...)...)
		holder.Stdout.Await("^printer")
		watch.Stdout.Await(" added +printer +" + name + " ")
		proc.Eventually(t, "every printer in a lookup", func() bool {
			return strings.Count(desk.Run(binary, "find", "printer", "--addr"), "\n") == len(names)
		})
		return holder
	}
	// Only a peer listens at a port, since these holders offer no methods.
	handedOver := func() bool { return b.Run("ss", "-Hltn") == "" }

	switchOn(a, "first", "ppm=30")
	switchOn(b, "second")
	if name := whoAnswers(t, desk, desk.Run(binary, "find", "printer", "ppm>=20", "--addr")); name != "a" || handedOver() {
		t.Errorf("the address reaches %q, and b listens at %q", name, b.Run("ss", "-Hltn"))
	}

	server := hub.Start(binary, "serve")
	server.Stderr.Await("msg=serving")
	switchOn(c, "served")
	proc.Eventually(t, "the peer's port to close", handedOver)

	server.Kill()
	watch.Stderr.Await("peers answer for every service shown")
	frozen := switchOn(hub, "orphan", "--lease", "3s")

	hub.Start(binary, "serve").Stderr.Await("msg=serving")
	last := switchOn(c, "last")
	proc.Eventually(t, "the peer's port to close again", handedOver)

	frozen.Signal(syscall.SIGSTOP)
	watch.Stdout.Await(` removed +printer +orphan .*\(expired\)`)
	last.Stop()
	watch.Stdout.Await(` removed +printer +last .*\(cancelled\)`)
	if out := watch.Stdout.String(); strings.Count(out, " added ") != len(names) || strings.Count(out, " removed ") != 2 {
		t.Errorf("the watcher saw:\n%s", out)
	}
}

func TestLabAnUnpluggedPeerLeavesAWatch(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	printer, desk := l.Host("printer"), l.Host("desk")
	holder := printer.Start(binary, "register", "printer", "--port", "631", "--lease", "2s")
	watch := desk.Start(binary, "watch", "printer")
	watch.Stdout.Await(" added ")
	printer.Unplug()
	watch.Stdout.Await(` removed .*\(expired\)`)
	printer.Plug()
	watch.Stdout.Await(" added ")
	holder.Stop()
	watch.Stdout.Await(` removed .*\(cancelled\)`)
}

func TestLabTheReleaseTakesNoPeerForARegistrar(t *testing.T) {
	t.Parallel()
	binary, released, l := proc.Build(t, "cmd/djinn"), proc.BuildReleased(t, "cmd/djinn"), lab.New(t)
	current, old := l.Host("current"), l.Host("old")
	oldWatch, oldHolder := old.Start(released, "watch", "printer"), old.Start(released, "register", "printer")
	current.Start(binary, "register", "printer").Stdout.Await("^printer")
	watch := current.Start(binary, "watch", "printer")
	watch.Stdout.Await(" added +printer +current ")
	peer := strings.Fields(old.Run(binary, "registrars", "--peers"))[5]

	for _, p := range []*proc.Process{
		old.Start(released, "registrars"), old.Start(released, "find", "printer"), old.Start(released, "find", "printer", "--locator", peer),
	} {
		if status := p.Wait(); status != statusUnreachable || p.Stdout.String() != "" {
			t.Errorf("%v ended with status %d, and printed %q", p, status, p.Stdout)
		}
	}
	if printed := oldWatch.Stdout.String() + oldHolder.Stdout.String(); printed != "" {
		t.Errorf("with no server, the release printed %q", printed)
	}

	// A peer hands its item over to a server of the release, too.
	old.Start(released, "serve", "--memory")
	oldWatch.Stdout.Await(" added +printer +current ")
	watch.Stdout.Await(" added +printer +old ")
}
