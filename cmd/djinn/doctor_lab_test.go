//go:build lab

package main

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/djinn/djinn/internal/discovery/doctor"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabDoctorNamesRealFaults(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, well, deaf, mute, barred := l.Host("hub"), l.Host("well"), l.Host("deaf"), l.Host("mute"), l.Host("barred")
	key := filepath.Join(hub.Dir(), "site.key")
	hub.Run(binary, "key", "new", "-o", key)
	hub.Start(binary, "serve", "--memory", "--key-file", key).Stderr.Await("msg=serving ")
	deaf.Drop("udp sport 5353")
	deaf.DropMulticast()
	mute.Run("nft", "add table inet out; add chain inet out out { type filter hook output priority 0; }; add rule inet out out udp dport 5353 drop")
	hub.Drop("iifname lan0 tcp dport 7160 ip saddr " + barred.Addr().String())
	barred.Sysctl("net/ipv6/conf/lan0/disable_ipv6", "1")

	examine := func(host *lab.Host, args ...string) *proc.Process {
		return host.Start(binary, append([]string{"doctor", "--timeout", "4s"}, args...)...)
	}
	asJSON := examine(well, "--key-file", key, "--json")
	for _, c := range []struct {
		run    *proc.Process
		status int
		want   string
	}{
		{examine(well, "--key-file", key), statusDone, `ok +multicast lan0 \(IPv4\): goes out, and other.*ok +registrar hub .*ok +verdict`},
		{examine(well), statusDenied, `fault +registrar hub .*keys do not match.*-> give both`},
		{examine(deaf, "--key-file", key), statusUnreachable, `fault +multicast lan0 \(IPv4\): goes out, but nothing comes back.*-> let UDP port 5353 in`},
		{examine(mute, "--group", "lab"), statusUnreachable, `fault +multicast lan0 \(IPv4\): does not go out.*-> let UDP port 5353 out`},
		{examine(barred, "--key-file", key), statusUnreachable, `fault +registrar hub .*no answer at.*-> let TCP port 7160 in`},
		{examine(well, "--key-file", key, "--locator", "10.77.1.1", "--locator", "10.77.1.1:7"), statusFailed, `refuses connections.*not all is well`},
	} {
		status := c.run.Wait()
		if out := c.run.Stdout.String(); status != c.status || !regexp.MustCompile("(?s)"+c.want).MatchString(out) {
			t.Errorf("status %d and\n%swant %d and %s", status, out, c.status, c.want)
		}
	}
	asJSON.Wait()
	findings := decodeLines[doctor.Finding](t, asJSON.Stdout.String())
	if last := findings[len(findings)-1]; last.Check != "verdict" || last.Level != doctor.OK {
		t.Errorf("with --json: %+v", findings)
	}
}
