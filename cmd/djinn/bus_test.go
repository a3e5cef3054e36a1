//go:build unix

package main

import (
	"testing"

	"github.com/djinn/djinn/internal/testkit/bustest"
)

func TestPubSubAndRequest(t *testing.T) {
	sh := newShell(t)
	sub := sh.start("sub", "sensor.*.temp", "--json", "--count", "4")
	sh.serve("--memory")
	sub.Stderr.Await("listening on")
	sh.run("pub", "sensor.a.humidity", `{"percent":40}`)
	sh.run("pub", "sensor.a.temp", `{"c":21.5}`)
	sub.Stdout.Await(`^\{"subject":"sensor.a.temp","source":"[-0-9a-f]{36}","seq":1,"fields":\{"c":21.5\}\}$`)
	sh.ended(sh.feed("\ufeff{\"c\":1}\r\n\r\n{\"c\":2}", "pub", "sensor.b.temp"), statusDone, "^$")
	sh.ended(sh.feed("{\"c\":3}\n{c:4}\n", "pub", "sensor.b.temp"), statusUsage, "line 2")
	for _, c := range []string{"1", "2", "3"} {
		sub.Stdout.Await(`"fields":\{"c":` + c + `\}`)
	}
	sh.ended(sub, statusDone, "")

	sh.fails(statusNoMatch, "nobody listens on echo", "request", "echo")
	bustest.Echo(t, sh.node().Bus(), "echo")
	sh.prints(`\{"n":7\}`, "request", "echo", `{"n":7}`)

	silent := sh.start("sub", "ask")
	silent.Stderr.Await("listening on")
	asking := sh.start("request", "ask", `{"text":"\u001b[2J"}`, "--wait", "30s")
	inbox := silent.Stdout.Await(`ask +\{"text":"\\u001b\[2J"\} +reply to (\S+)`)[1]
	sh.run("pub", inbox, `{"ok":true}`)
	asking.Stdout.Await(`^\{"ok":true\}$`)
	sh.fails(statusFailed, "no reply within 50ms", "request", "ask", "--wait", "50ms")
}

func TestBusCommandsRefuseBadInputBeforeLookingForAServer(t *testing.T) {
	sh := newShell(t)
	sh.fails(statusUsage, "empty label", "pub", "a..b", "{}")
	sh.fails(statusUsage, "JSON object", "pub", "a", "21.5")
	sh.fails(statusUsage, "subscribing only", "request", "a.*")
	sh.fails(statusUsage, "quote patterns", "sub", "sensor.")
	sh.fails(statusUsage, "djinn://HOST", "route", "--to", "http://hub")
	sh.fails(statusUsage, "last label", "route", "--to", "djinn://127.0.0.1:1", "--export", ">.a")
	sh.fails(statusUsage, "at least", "serve", "--memory", "--bus-keep-bytes", "5")
	sh.fails(statusUnreachable, "no registrar", "pub", "a", "{}", "--timeout", "50ms")
}
