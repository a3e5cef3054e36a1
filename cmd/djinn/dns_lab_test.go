//go:build lab

package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabDigPrintsWhatTheManualShows(t *testing.T) {
	t.Parallel()
	binary, hub := proc.Build(t, "cmd/djinn"), lab.New(t).Host("hub")
	script := func(line string) []string {
		return []string{"-c", `PATH="$0:$PATH"; exec ` + line, filepath.Dir(binary)}
	}
	setUp := manualBlocks(t, "guides/dns.md", "sh")
	hub.Start("sh", script(setUp[0])...).Stderr.Await("serving DNS")
	hub.Run("sh", script(setUp[1])...)

	id := regexp.MustCompile(`[0-9a-f-]{36}`)
	for _, step := range strings.Split(manualBlocks(t, "guides/dns.md", "console")[0], "$ ")[1:] {
		line, want, _ := strings.Cut(step, "\n")
		proc.Eventually(t, step, func() bool { return id.ReplaceAllString(hub.Run("sh", script(line)...), "ID") == want })
	}
}

func TestLabDigFromAnotherHost(t *testing.T) {
	t.Parallel()
	const sensors = 100
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, rack, desk := l.Host("hub"), l.Host("rack"), l.Host("desk")
	hub.Start(binary, "serve", "--dns", ":53").Stderr.Await("serving DNS")
	hub.Run(binary, "register", "private", "--advertise", "127.0.0.1:80", "--detach")
	var services strings.Builder
	for i := range sensors {
		fmt.Fprintf(&services, "[[service]]\ntype = 'sensor'\nname = 'Étage %d'\nport = %d\n", i, 8000+i)
	}
	sh := &shell{t: t, dir: rack.Dir()}
	sh.write("services.toml", services.String())
	holder := rack.Start(binary, "register", "--file", sh.path("services.toml"))

	dig := func(args ...string) string {
		return desk.Run("dig", append([]string{"@" + hub.Addr().String()}, args...)...)
	}
	proc.Eventually(t, "every sensor", func() bool { return strings.Count(dig("+short", "sensor.djinn", "SRV"), "\n") == sensors })
	for want, args := range map[string][]string{
		`Truncated, retrying in TCP.*ANSWER: 100,`:                   {"sensor.djinn", "SRV"},
		`flags: qr aa tc rd;.*udp: 1232`:                             {"+ignore", "sensor.djinn", "SRV"},
		`flags: qr aa tc rd;.*rcvd: [45]\d\d\n`:                      {"+ignore", "+noedns", "sensor.djinn", "SRV"},
		`BADVERS, retrying with EDNS version 0.*NOERROR`:             {"+edns=1", "sensor.djinn"},
		`\s\d\s+IN\s+SRV\s+1 1 8007 .*\sA\s+` + rack.Addr().String(): {"+noidnin", "ÉTAGE 7.SeNsOr.djinn", "SRV"},
		`ANSWER: 1,`:                        {"+tcp", "etage-7.sensor.djinn"},
		`NOERROR.*ANSWER: 0, AUTHORITY: 1,`: {"private.djinn"},
		`NXDOMAIN.*SOA`:                     {"nothing.djinn"},
		`REFUSED.*recursion requested but not available`: {"example.com"},
	} {
		if got := dig(args...); !regexp.MustCompile("(?s)" + want).MatchString(got) {
			t.Errorf("dig %q printed\n%swant %s", args, got, want)
		}
	}
	holder.Stop()
	proc.Eventually(t, "the sensors to go", func() bool { return strings.Contains(dig("sensor.djinn"), "NXDOMAIN") })
}
