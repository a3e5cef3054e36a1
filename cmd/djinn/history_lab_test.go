//go:build lab && linux

package main

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/status"
)

func TestLabHistoryAndStatusBesideAReleasedServer(t *testing.T) {
	sh := newShell(t)
	released := sh.command("serve", "--memory")
	released.Path = proc.BuildReleased(t, "cmd/djinn")
	proc.Start(t, released).Stderr.Await("msg=serving")

	sh.fails(statusUsage, "too old to keep a history: upgrade it", "history")
	p := sh.start("status", "--json")
	sh.ended(p, statusFailed, "")
	report := decodeLines[status.Report](t, p.Stdout.String())[0]
	if len(report.Problems) != 1 || !strings.Contains(report.Problems[0].Detail, "older Djinn") || !report.Stores[0].Available || report.Counts.StoreCounts == nil {
		t.Errorf("got %+v", report)
	}

	// The detail is lost on it, but the item goes at once, and not when its lease ends.
	watch := sh.start("watch", "job")
	watch.Stdout.Await("synced")
	job := []string{"register", "job", "--lease", "1h", "--", "sh", "-c", `"$DJINN" find job --wait 20s; exit 3`}
	sh.ended(sh.start(job...), 3, "")
	watch.Stdout.Await(`removed.*\(cancelled\)`)

	addr := sh.start("serve", "--memory", "--no-store").Stderr.Await(`msg=serving addr=\S*(:\d+)`)[1]
	newer := sh.with("DJINN_LOCATOR=127.0.0.1" + addr)
	newer.ended(newer.start(job...), 3, "")
	both := newer.with("DJINN_MULTICAST=true")
	p = both.start("history", "job")
	both.ended(p, statusDone, "")
	p.Stdout.Await("exited with status 3")
}
