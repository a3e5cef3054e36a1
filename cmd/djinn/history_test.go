//go:build unix

package main

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/djinn/djinn/lookup"
)

const dated = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`

func TestHistoryExplainsANight(t *testing.T) {
	sh := newShell(t).with("USER=ci")
	server := sh.serve()
	watch := sh.start("watch", "scope")
	watch.Stdout.Await("synced")

	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	checked := sh.start("register", "scope", "--name", "checked", "--advertise", port.Addr().String(), "--check", "tcp", "--check-every", "20ms")
	checked.Stdout.Await("checked")
	port.Close()
	watch.Stdout.Await(`removed.*checked.*\(cancelled\)  check failed: .*connection refused`)
	sh.ended(sh.start("register", "scope", "--name", "wrapped", "--", "sh", "-c", `"$DJINN" find scope --wait 20s; exit 3`), 3, "")
	sh.run("register", "scope", "--name", "spare", "--detach", "bw=100")
	spare := decodeLines[lookup.Item](t, sh.run("register", "scope", "--name", "spare", "--detach", "bw=500", "--json"))[0]
	sh.run("deregister", spare.ID.String())
	server.Signal(syscall.SIGTERM)
	server.Wait()
	sh.serve()

	rows := []string{
		`started +\(server\) +\S+ +djinn \S+`, `added +scope +checked +127.0.0.1:\d+`, `removed +scope +checked +cancelled: check failed: .*refused`,
		`added +scope +wrapped +-`, `removed +scope +wrapped +cancelled: exited with status 3`, `added +scope +spare +bw=100`,
		`changed +scope +spare +bw: 100 -> 500`, `removed +scope +spare +cancelled: deregistered by ci on \S+`, `stopped .* shut down`, `started .*`,
	}
	sh.prints("TIME.*DETAIL\n"+dated+" +"+strings.Join(rows, "\n"+dated+" +"), "history", "--since", "12h")
	if events := decodeLines[lookup.PastEvent](t, sh.run("history", "scope", "bw>=500", "--json")); len(events) != 5 || time.Since(events[1].Time) > time.Hour {
		t.Errorf("got %+v", events)
	}
	sh.ended(sh.start("history", "--limit", "3"), statusDone, "older events are left out.*--until")
	sh.prints(fmt.Sprintf(`TYPE.*WHY\nscope +spare +- +%s +%s +cancelled: deregistered.*`, spare.ID, dated), "find", "--gone", "bw>=500", "--since", "yesterday")
	sh.fails(statusNoMatch, "nothing matches.*scope spare went at.*deregistered", "find", "scope")
	sh.fails(statusNoMatch, "no departure of lamp", "find", "--gone", "lamp")
	sh.ended(sh.start("history", "lamp"), statusNoMatch, "nothing on lamp")
	sh.fails(statusUsage, `"12" is not a time: give one such as 12h`, "history", "--since", "12")
	sh.fails(statusUsage, `"18:00" looks like part of a time`, "history", "--since", "yesterday", "18:00")
	sh.fails(statusUsage, `"6pm" looks like part of a time`, "find", "--gone", "--since", "friday", "6pm")
	sh.fails(statusUsage, "--gone cannot go with --addr", "find", "--gone", "--addr")
	sh.fails(statusUsage, "--since needs --gone", "find", "--since", "1h")

	sh.prints(`servers .*, up since .*\nstores +default takes writes, 1 of 1 member in reach.*\ncounts +0 services of 0 types, 0 tuples in 0 spaces, 0 mailboxes\n`+
		`missing +scope wrapped, since .*: exited with status 3\n +scope checked, .*\nproblems +none`, "status")
}

func TestStatusAndHistoryWithoutAServer(t *testing.T) {
	sh := newShell(t).with("DJINN_TIMEOUT=200ms")
	sh.fails(statusUnreachable, "only a server keeps a history", "history")
	p := sh.start("status")
	sh.ended(p, statusUnreachable, "")
	p.Stdout.Await("-> start one with 'djinn serve'")
}
