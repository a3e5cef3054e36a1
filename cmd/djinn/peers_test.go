//go:build unix

package main

import (
	"strings"
	"testing"
)

func TestCommandsWithNoServer(t *testing.T) {
	sh := newShell(t)
	quick := sh.with("DJINN_TIMEOUT=300ms")
	quick.fails(statusUnreachable, "no peer answered", "find", "printer")

	watch := sh.start("watch", "printer")
	holder := sh.start("register", "printer", "--name", "hall", "--port", "631", "ppm=30")
	id := holder.Stdout.Await(`^printer +hall +\S+ +(\S+)`)[1]
	watch.Stdout.Await(" added +printer +hall ")
	sh.prints("127.0.0.1:631", "find", "printer", "ppm>=20", "--addr")
	sh.prints("(?s).*service +printer +1\n.*", "browse")
	sh.prints(`{.*"items":1}`, "registrars", "--peers", "--json")
	sh.fails(statusNoMatch, "nothing matches", "find", "printer", "ppm>=40")
	sh.fails(statusNoMatch, "nothing matches", "find", "scanner")
	quick.fails(statusUnreachable, "opted out", "find", "printer", "--no-peers")

	brief := sh.with("DJINN_TIMEOUT=2s")
	registrars, doctor := brief.start("registrars"), brief.start("doctor")
	for _, command := range []string{
		"space count jobs", "mailbox list", "pub news {}", "register scope --detach", "deregister " + id, "lock door --wait 300ms -- true",
	} {
		quick.fails(statusUnreachable, "`djinn serve`", strings.Fields(command)...)
	}
	sh.ended(registrars, statusUnreachable, "through 1 peer")
	if status, out := doctor.Wait(), doctor.Stdout.String(); status != statusUnreachable || !strings.Contains(out, "but peers are") {
		t.Errorf("doctor ended with status %d, and printed:\n%s", status, out)
	}

	holder.Stop()
	watch.Stdout.Await(` removed .*\(cancelled\)`)
	if notes := holder.Stderr.String(); notes != "" {
		t.Errorf("register said %q", notes)
	}
}
