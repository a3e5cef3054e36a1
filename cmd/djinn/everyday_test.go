//go:build unix

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func TestVersionsAndAbsentFields(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("register", "scope", "--detach", "--name", "new", "fw=1.10.2")
	sh.run("register", "scope", "--detach", "--name", "old", "fw=1.8", "owner=ana")
	sh.prints(`TYPE.*\nscope +new .*`, "ls", "scope", "fw:>=v1.9")
	sh.prints(`TYPE.*\nscope +new .*`, "ls", "scope", "!owner?")
	sh.prints(`TYPE.*\nscope +old .*`, "ls", "scope", "owner", "=", "ana")
	sh.fails(statusNoMatch, `leaves out 1.10.2; to compare versions, write 'fw:>=v1.9'`, "find", "scope", "fw>=1.9")
	sh.ended(sh.start("find", "scope", "fw>=1.5"), statusDone, `leaves out 1.10.2`)
	sh.fails(statusNoMatch, `did you mean 'fw>=1'`, "find", "scope", "fw=>1")

	sh.run("space", "write", "jobs", "Job", `{"fw":"1.8"}`)
	waiter := sh.start("space", "take", "jobs", "Job", "fw:>=v1.9", "!owner?", "--wait", "forever")
	sh.run("space", "write", "jobs", "Job", `{"fw":"1.11","owner":"ana"}`)
	sh.fails(statusNoMatch, "leaves out 1.11", "space", "read", "jobs", "Job", "fw>=1.9")
	sh.run("space", "write", "jobs", "Job", `{"fw":"1.10.2"}`)
	waiter.Stdout.Await(`"fields":\{"fw":"1.10.2"\}`)
}

func TestDeregisterByNameOrPrefix(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	for id, name := range map[string]string{"abcd1111": "twin", "abcd2222": "twin", "cafe3333": "hp-3", "beef4444": "cafe"} {
		sh.run("register", "printer", "--detach", "--name", name, "name=hp-3", "--id", id+"-0000-4000-8000-000000000000")
	}
	sh.fails(statusUsage, "2 services match.*abcd1111", "deregister", "printer", "twin")
	sh.fails(statusUsage, "2 services match", "deregister", "abcd")
	sh.fails(statusUsage, "is a type or a name", "deregister", "cafe")
	sh.fails(statusUsage, "type and a name", "deregister", "bee")
	sh.fails(statusNoMatch, `did you mean "hp-3"`, "deregister", "printer", "hp3")
	sh.fails(statusNoMatch, "starts with 0000", "deregister", "0000")
	sh.ended(sh.start("deregister", "printer", "hp-3"), statusDone, "removed printer .*cafe3333")
	sh.run("deregister", "ABCD1")
	sh.prints(`TYPE.*\nprinter +cafe .*\nprinter +twin .*abcd2222.*`, "find")

	wrapper := sh.start("register", "web", "--name", "a", "--lease", "1h", "--", "sh", "-c", "trap 'echo ended; exit' TERM; echo up; sleep 60 & wait")
	proc.Eventually(t, "the start", func() bool { return strings.Count(wrapper.Stdout.String(), "\n") == 2 })
	sh.run("deregister", "web", "a")
	if sh.ended(wrapper, statusDenied, "deregistered by"); !strings.Contains(wrapper.Stdout.String(), "ended") {
		t.Errorf("the command printed %q", wrapper.Stdout)
	}
}

func TestHangupStraightAfterDeregisterBringsTheItemBack(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.write("s.toml", "[[service]]\ntype = 'web'\nname = 'a'\nlease = '1h'\n[[service]]\ntype = 'web'\nname = 'b'\nlease = '1h'\n")
	holder := sh.start("register", "--file", "s.toml")
	holder.Stdout.Await("web")
	holder.Stdout.Await("web")
	watch := sh.start("watch", "web")
	watch.Stdout.Await("synced")
	sh.run("deregister", "web", "a")
	holder.Signal(syscall.SIGHUP)
	watch.Stdout.Await("removed +web +a ")
	watch.Stdout.Await("added +web +a ")
	if seen := watch.Stdout.String(); strings.Count(seen, " b ") != 1 {
		t.Errorf("the other service was disturbed:\n%s", seen)
	}
}

func TestAnySpreadsAndArgumentsAreTyped(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	type setting struct {
		Level int
		Label string
	}
	node := sh.node()
	for _, name := range []string{"desk", "floor"} {
		on := remote.Func(func(_ context.Context, s setting) (string, error) { return fmt.Sprint(name, s), nil })
		registration, err := node.Register(t.Context(), lookup.Item{Types: []string{"lamp"}, Name: name}, lookup.Handler(remote.Methods{"On": on}))
		if err != nil || registration.Wait(t.Context()) != nil {
			t.Fatal(err)
		}
	}
	sh.prints(`"desk\{80 007\}"`, "call", "lamp", "On", "level=80", "label=007", "--where", "name=desk")
	sh.fails(statusUsage, `"high" is not a whole number`, "call", "lamp", "On", "level=high", "--any")
	sh.fails(statusUsage, "levl", "call", "lamp", "On", "levl=80", "--any")
	for _, args := range [][]string{{"find", "lamp", "--any"}, {"call", "lamp", "On", "--any"}} {
		first := sh.run(args...)
		proc.Eventually(t, "another choice", func() bool { return sh.run(args...) != first })
	}
}

func TestEveryCheckMustPass(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	watch := sh.start("watch", "db")
	sh.start("register", "db", "--name", "mute", "--port", port, "--check", "http://127.0.0.1:"+port, "--check", "tcp", "--check-timeout", "100ms").
		Stderr.Await("fails its check.*deadline")

	holder := sh.start("register", "db", "--name", "a", "--port", port, "--check", "tcp", "--check-every", "20ms",
		"--check-cmd", "cat one", "--check-cmd", "test -e two,2", "--", "sh", "-c", "touch one; exec sleep 60")
	holder.Stderr.Await("fails its check.*test: exit status 1")
	sh.write("two,2", "")
	watch.Stdout.Await("added +db +a ")
	if err := os.Remove(sh.path("one")); err != nil {
		t.Fatal(err)
	}
	watch.Stdout.Await("removed +db +a .*check failed: cat: exit status 1: .*one")

	if err := os.Mkdir(sh.path("etc"), 0o700); err != nil {
		t.Fatal(err)
	}
	const service = "[[service]]\ntype = 'db'\nname = 'b'\nport = %s\ncheck = ['tcp']\ncheck-cmd = %s\n"
	sh.write("etc/s.toml", fmt.Sprintf(service, port, "['test -e s.toml', 'true']"))
	file := sh.start("register", "--file", "etc/s.toml")
	watch.Stdout.Await("added +db +b ")
	sh.write("etc/s.toml", fmt.Sprintf(service, port, "['test -e s.toml', 'false']"))
	file.Signal(syscall.SIGHUP)
	file.Stderr.Await("fails its check.*false: exit status 1")
	sh.write("etc/s.toml", fmt.Sprintf(service, port, "['pg_isready', '-q']"))
	sh.fails(statusUsage, `s.toml:6: .*"-q" is no command`, "config", "check", "etc/s.toml")
	sh.fails(statusUsage, "--detach", "register", "db", "--detach", "--check-cmd", "true")
}

func TestAWrappedCommandThatDaemonizesGetsAWarning(t *testing.T) {
	sh := newShell(t)
	sh.ended(sh.start("register", "web", "--", "sh", "-c", "sleep 2 >/dev/null 2>&1 &"), statusDone, "warning: sh exited and left other processes running.*foreground")
	for _, script := range []string{"exit 3", "sleep 1.1"} {
		p := sh.start("register", "web", "--", "sh", "-c", script)
		if p.Wait(); strings.Contains(p.Stderr.String(), "warning") {
			t.Errorf("%s: %s", script, p.Stderr)
		}
	}
}
