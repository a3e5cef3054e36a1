//go:build unix

package main

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/lookup"
)

func TestOneConfigFileServesEveryCommand(t *testing.T) {
	sh := newShell(t)
	sh.write("djinn.toml", "\ufeff# Büro\r\ngroup = [\""+sh.group+"\"]\r\n\r\niface = \"lo\"\r\nmemory = true\r\nannounce-every = \"1m\"\r\n")
	byFile := sh.with("DJINN_GROUP=", "DJINN_CONFIG=djinn.toml")
	server := byFile.serve()
	sh.prints(`HOST.*\n.*`+sh.group+`.*`, "registrars")
	byFile.prints("djinn.toml: ok", "config", "check")

	byVariable := byFile.with("DJINN_GROUP=" + sh.group + "-variable")
	byVariable.fails(statusUnreachable, "-variable", "find", "--timeout", "100ms")
	byVariable.run("registrars", "--group", sh.group)

	server.Signal(syscall.SIGHUP)
	sh.run("registrars")
	server.Signal(syscall.SIGTERM)
	sh.ended(server, statusDone, "")
}

func TestFileErrorsNameFileLineAndKey(t *testing.T) {
	sh := newShell(t)
	for text, want := range map[string]string{
		"\ngruop = 'lab'":          `f.toml:2: unknown key "gruop"; did you mean "group"\?`,
		"announce_every = '1s'":    `f.toml:1: .*did you mean "announce-every"`,
		"group = lab":              `f.toml:1: .*group = "lab"`,
		"\n\ntimeout = 5":          `f.toml:3: timeout: "5" is not a duration`,
		"listen = ['a:1', 'b:2']":  `f.toml:1: listen takes one value`,
		"locator = 'a:b:c'":        `f.toml:1: locator:`,
		"[serve]\nmemory = true":   `f.toml:1: .*remove \[serve\]`,
		"[[services]]\ntype = 'a'": `f.toml:1: .*did you mean "service"`,

		"[[service]]\ntype = 'a'\nprot = 1":                        `f.toml:3: .*did you mean "port"`,
		"[[service]]\ntype = 'a'\n[[service]]\nport = 1":           `f.toml:3: the service needs a type`,
		"[[service]]\ntype = 'a'\nport = 70000":                    `f.toml:3: port: "70000" is not a port`,
		"[[service]]\nport = 1\ntype = 'a b'":                      `f.toml:3: .*a b`,
		"[[service]]\ntype = 'a'\ncheck = 'tcp'":                   `f.toml:3: a tcp check needs a port`,
		"[[service]]\ntype = 'a'\n[[service]]\ntype = 'a'":         `f.toml:3: .*same service as on line 1`,
		"[[service]]\ntype = 'a'\nattributes = ['ppm']":            `f.toml:3: .*ppm`,
		"[[service]]\nport = 'x'\n[[service]]\ntype = 'a'\nid = 1": `f.toml:2: .*f.toml:5: `,
	} {
		sh.write("f.toml", text)
		sh.fails(statusUsage, want, "config", "check", "f.toml")
	}
	sh.write("f.toml", "gruop = 'lab'")
	sh.fails(statusUsage, "f.toml:1", "find", "--config", "f.toml")
	sh.with("DJINN_TIMEOUT=soon").fails(statusUsage, "DJINN_TIMEOUT", "find")
}

const officeServices = `[[service]]
type = "office/printer"
name = "Büro"
port = 631

[service.attributes]
ppm = 30
since = 2024-05-01
Location.room = "201"

[[service]]
type = "office/scope"
advertise = "192.0.2.9:5025"
attributes = ["volts:=3.0"]

[[service]]
type = "office/lamp"
name = "desk"
`

func TestAFileOfServicesReloads(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	sh.write("s.toml", "\ufeff"+strings.ReplaceAll(officeServices, "\n", "\r\n"))
	holder := sh.start("register", "--file", "s.toml")
	for range 3 {
		holder.Stdout.Await("office/")
	}
	sh.prints(`.*"name":"Büro".*"ppm":30,"since":"2024-05-01".*"room":"201".*`, "find", "office/printer", "--json")
	sh.prints(`.*"volts":3\.0.*`, "find", "office/scope", "--json")
	watch := sh.start("watch", "office", "--json")
	watch.Stdout.Await("synced")
	before := len(watch.Stdout.String())

	reload := func(text, want string) {
		sh.write("s.toml", text)
		holder.Signal(syscall.SIGHUP)
		holder.Stderr.Await(want)
	}
	reload(officeServices+"prot = 1\n", `s.toml:19: unknown key "prot"`)
	reload("", `there is no \[\[service\]\]`)
	sh.start("register", "taken", "--name", "x").Stdout.Await("taken")
	reload("[[service]]\ntype = 'taken'\nname = 'x'", "reload failed")
	reload(officeServices, "reloaded s.toml: 3 services")
	reload(strings.NewReplacer("ppm = 30", "ppm = 40", "office/lamp", "office/fan").Replace(officeServices), "reloaded")
	watch.Stdout.Await(`"changed"`)

	var got []string
	for _, event := range decodeLines[struct {
		Event string
		Item  lookup.Item
	}](t, watch.Stdout.String()[before:]) {
		got = append(got, event.Event+" "+strings.Join(event.Item.Types, ""))
	}
	if want := []string{"added office/fan", "removed office/lamp", "changed office/printer"}; !slices.Equal(got, want) {
		t.Errorf("the watcher saw %q, want %q", got, want)
	}

	fan := decodeLines[lookup.Item](t, sh.run("find", "office/fan", "--json"))[0]
	sh.run("deregister", fan.ID.String())
	holder.Stderr.Await("the other services stay")
	holder.Signal(syscall.SIGHUP)
	watch.Stdout.Await(`"added","id":"` + fan.ID.String())
	if status := holder.Stop(); status != statusDone {
		t.Errorf("status %d", status)
	}
	sh.fails(statusNoMatch, "", "find", "office")
}
