//go:build unix

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestOneKeyLocksAGroup(t *testing.T) {
	sh := newShell(t)
	sh.prints(`wrote key [0-9a-f]{8} to site.key;.*`, "key", "new", "-o", "site.key")
	sh.run("key", "new", "-o", "other.key")
	sh.fails(statusUsage, "never overwritten", "key", "new", "-o", "site.key")
	if info, err := os.Stat(sh.path("site.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key file: %v, %v", info, err)
	}

	member := sh.with("DJINN_KEY_FILE=site.key")
	server := member.serve()
	server.Stderr.Await("locked with a shared key")
	member.run("register", "printer", "--port", "631", "--detach")
	member.prints(`127.0.0.1:631`, "find", "printer", "--addr")

	sh.fails(statusDenied, "needs a key", "find", "printer", "--timeout", "2s")
	member.fails(statusDenied, "wrong key", "find", "printer", "--timeout", "2s", "--key-file", "other.key")
	member.fails(statusUsage, "absent.key", "find", "--key-file", "absent.key")
	member.fails(statusUsage, "name is empty", "serve", "--key-file", "")
	sh.with("DJINN_KEY_FILE=absent.key").fails(statusUsage, "absent.key", "config", "check")

	if err := os.Rename(sh.path("other.key"), sh.path("site.key")); err != nil {
		t.Fatal(err)
	}
	server.Signal(syscall.SIGHUP)
	server.Stderr.Await("reloaded")
	member.prints(`127.0.0.1:631`, "find", "printer", "--addr")
}

func TestCommandsThatWaitEndWhenTheServerRefusesThem(t *testing.T) {
	sh := newShell(t)
	sh.run("key", "new", "-o", "site.key")
	sh.run("key", "new", "-o", "other.key")
	member, stranger := sh.with("DJINN_KEY_FILE=site.key"), sh.with("DJINN_KEY_FILE=other.key")
	early, earlyStranger := sh.start("register", "lamp", "--no-peers", "--", "sleep", "600"), stranger.start("watch")
	early.Stderr.Await("waiting for a server")
	earlyStranger.Stderr.Await("waiting for a server")
	member.serve("--memory")

	reasons := map[*proc.Process]string{early: "needs a key"}
	for _, args := range [][]string{{"watch"}, {"sub", "a"}, {"request", "a", "--wait", "forever"}, {"find", "lamp", "--wait", "forever"}} {
		reasons[sh.start(args...)] = "needs a key"
		reasons[stranger.start(args...)] = "wrong key"
	}
	for p, reason := range reasons {
		sh.ended(p, statusDenied, reason)
	}
	sh.fails(statusDenied, "needs a key", "space", "take", "s", "--wait", "1900ms")

	// A keyed command that was there first is still there for its own server.
	earlyStranger.Stderr.Await("wrong key")
	stranger.serve("--memory")
	earlyStranger.Stdout.Await("synced")
}

func TestServeSaysThatAGroupIsOpen(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory").Stderr.Await("the group is open")
	sh.run("key", "new", "-o", "site.key")
	sh.fails(statusDenied, "never falls back", "find", "--key-file", "site.key", "--timeout", "2s")
}

func TestRouteBetweenKeyedGroups(t *testing.T) {
	sh := newShell(t)
	sh.run("key", "new", "-o", "site.key")
	near := sh.with("DJINN_KEY_FILE=site.key")
	far := near.with("DJINN_GROUP=far-" + sh.group)
	near.serve("--memory")
	addr := far.serve("--memory").Stderr.Await(`msg=serving addr=(\S+)`)[1]
	near.start("route", "--to", "djinn://"+addr)
	sub := far.start("sub", "news", "--count", "1")
	proc.Eventually(t, "a message to cross", func() bool {
		near.run("pub", "news", `{"text":"crossed"}`)
		return strings.Contains(sub.Stdout.String(), "crossed")
	})
}

func TestSiteCAAndACL(t *testing.T) {
	sh := newShell(t)
	sh.run("ca", "new", "-o", "site.ca")
	sh.run("ca", "issue", "hub", "--server", "--ca", "site.ca", "-o", "hub.key")
	sh.run("ca", "issue", "alice", "--ca", "site.ca", "-o", "alice.key")
	sh.fails(statusUsage, "letters, digits", "ca", "issue", "a b", "--ca", "site.ca", "-o", "x")
	sh.fails(statusUsage, "not a CA", "ca", "issue", "bob", "--ca", "alice.key", "-o", "x")
	sh.fails(statusUsage, "--days", "ca", "issue", "bob", "--ca", "site.ca", "-o", "x", "--days", "0")

	alice := sh.with("DJINN_KEY_FILE=alice.key")
	alice.fails(statusDenied, "not certified as a server", "serve")
	sh.write("site.acl", "alice register printer\n")
	server := alice.serve("--key-file", "hub.key", "--acl-file", "site.acl")
	alice.fails(statusDenied, `"alice" register "lamp"`, "register", "lamp")
	server.Stderr.Await(`denied who=alice .*action=register name=lamp`)
	alice.run("register", "printer", "--port", "631", "--detach")
	alice.fails(statusNoMatch, "", "find", "printer")

	sh.write("site.acl", "alice register,lookup printer\n")
	server.Signal(syscall.SIGHUP)
	server.Stderr.Await("reloaded")
	alice.prints(`127.0.0.1:631`, "find", "printer", "--addr")
}
