//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/lookup"
)

func TestFindAndBrowse(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.run("register", "printer", "--detach", "--name", "hp-3", "--port", "631", "Location.room=201", "ppm=30", "serial:=9007199254740993")
	sh.run("register", "printer", "--detach", "--name", "old", "--advertise", "192.0.2.7:9100", "Location.room=202", "ppm:=8")

	sh.prints(`127\.0\.0\.1:631`, "find", "printer", "ppm>=20", "--addr")
	sh.prints(`192\.0\.2\.7:9100`, "find", "name~^ol", "--one", "--addr")
	sh.prints(`\S+`, "find", "printer", "--one", "--any", "--addr")
	sh.prints(`TYPE +NAME +ADDRESS +ID +ATTRIBUTES\nprinter +hp-3 .*ppm=30.*\nprinter +old .*Location.room=202.*`, "find", "printer")
	sh.prints(`\{"id":.*"ppm":"30","serial":9007199254740993.*`, "find", "Location.room=201", "--json")
	id := decodeLines[lookup.Item](t, sh.run("find", "name=old", "--json"))[0].ID.String()
	sh.prints(`192\.0\.2\.7:9100`, "find", "--id", id, "--addr")

	sh.fails(statusUsage, "2 services match.*hp-3.*old.*--any", "find", "printer", "--one")
	sh.fails(statusNoMatch, "nothing matches [^\n]*\n$", "find", "printer", "ppm>100")
	sh.fails(statusNoMatch, "nothing matches", "find", "scanner", "--wait", "1s")
	sh.fails(statusNoMatch, `did you mean "printer"`, "find", "printers")
	sh.fails(statusNoMatch, `did you mean "Location.room"`, "find", "printer", "location.Room=201")
	sh.fails(statusNoMatch, `"ppm" is a field.*quote`, "find", "ppm")

	sh.prints(`(?s).*service +printer +2\n.*attribute +Location +2.*`, "browse")
	sh.prints(`KIND.*\nfield +ppm +2\nfield +serial +1`, "browse", "Attr", "--type", "printer")
	sh.prints(`\{"kind":"value","name":"201","items":1\}\n.*"202".*`, "browse", "Location.room", "--json")
	sh.fails(statusNoMatch, `did you mean "Location.room"`, "browse", "room")
	sh.prints("printer\n:4", "__complete", "find", "pri")
}

func TestDjinnsOwnServicesAreShownOnlyOnRequest(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.prints(`(?s).*djinn\.registrar.*`, "find", "--all", "--wait", "20s")
	sh.fails(statusNoMatch, "no service is registered.*--all", "find")
	find, watch := sh.start("find", "--wait", "forever", "--addr"), sh.start("watch")
	watch.Stdout.Await("synced")

	sh.run("register", "printer", "--port", "631", "--detach")
	watch.Stdout.Await("added +printer")
	if status, out := find.Wait(), find.Stdout.String(); status != statusDone || out != "127.0.0.1:631\n" {
		t.Errorf("find ended with status %d and printed %q", status, out)
	}
	if out := watch.Stdout.String(); strings.Contains(out, "djinn.") {
		t.Errorf("watch printed\n%s", out)
	}
	sh.start("watch", "--all").Stdout.Await(`added +djinn\.registrar`)
}

func TestALocatorNeedsNoGroup(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	registrar := decodeLines[struct{ Addr string }](t, sh.run("registrars", "--json"))[0]
	sh.with("DJINN_GROUP=").prints(`HOST.*\n.*`+sh.group+`.*`, "registrars", "--locator", "djinn://"+registrar.Addr)
	sh.fails(statusUnreachable, registrar.Addr, "find", "--locator", registrar.Addr, "--group", "other", "--timeout", "300ms")
}

func TestTextFromDevicesCannotSteerTheTerminal(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	const text = "a\x1b[2J\u009b\nb"
	outputs := []string{sh.run("register", "sign", "--detach", "--name", "x\u202e", "text="+text), sh.run("find", "sign"), sh.run("browse", "Attr.text"), sh.run("find", "sign", "--json")}
	for _, out := range outputs {
		if strings.ContainsAny(out, "\x1b\u009b\u202e") || strings.Contains(out, "\nb") {
			t.Errorf("printed %q", out)
		}
	}
	if got, _ := decodeLines[lookup.Item](t, outputs[3])[0].Field("text"); got.String() != text {
		t.Errorf("JSON changed the text to %q", got)
	}
}

func TestCommandsThatWaitStartBeforeTheServerAndOutliveIt(t *testing.T) {
	sh := newShell(t)
	find := sh.start("find", "printer", "--wait", "forever", "--addr")
	watch := sh.start("watch", "printer", "--json")
	holder := sh.start("register", "printer", "--port", "631", "--json")
	server := sh.serve("--memory")

	id := holder.Stdout.Await(`"id":"([^"]+)"`)[1]
	find.Stdout.Await(`^127\.0\.0\.1:631$`)
	watch.Stdout.Await(`^\{"event":"added","id":"` + id + `","item":\{`)
	server.Kill()
	sh.serve("--memory")
	sh.prints(`127\.0\.0\.1:631`, "find", "--id", id, "--wait", "20s", "--addr")
	watch.Stderr.Await("in reach again")

	if status := holder.Stop(); status != statusDone {
		t.Errorf("register ended with status %d", status)
	}
	watch.Stdout.Await(`"event":"removed".*"reason":"cancelled"`)
	if status, lines := watch.Stop(), strings.Count(watch.Stdout.String(), "\n"); status != statusDone || lines != 3 || find.Wait() != statusDone {
		t.Errorf("watch ended with status %d, and should have printed just synced, added and removed:\n%s", status, watch.Stdout)
	}
}
