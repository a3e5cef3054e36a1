//go:build lab

package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
)

const (
	awkwardInstance = `Büro v1.2 (2nd\floor)`
	// awkwardInAvahi is how avahi-browse --parsable spells that as one label.
	awkwardInAvahi = `B\195\188ro\032v1\.2\032\0402nd\\floor\041`
	bridgeAPI      = "http://127.0.0.1:7161/v1"
)

// startBridge runs a server on host, and waits until it is up.
func startBridge(t *testing.T, host *lab.Host, flags ...string) *proc.Process {
	t.Helper()
	server := host.Start(proc.Build(t, "cmd/djinn"), append([]string{"serve", "--memory", "--no-store"}, flags...)...)
	server.Stderr.Await(`msg=serving `)
	return server
}

func publishWithAvahi(host *lab.Host, args ...string) *proc.Process {
	publisher := host.Start("avahi-publish", append([]string{"--service"}, args...)...)
	publisher.Stderr.Await("^Established")
	return publisher
}

func TestLabAvahiPrinterShowsUpEverywhere(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, printer, desk := l.Host("hub"), l.Host("printer"), l.Host("desk")
	printer.Avahi()
	startBridge(t, hub, "--import", "all", "--dns", "127.0.0.1:5300")
	stream := hub.Start("curl", "-sN", bridgeAPI+"/watch")
	stream.Stdout.Await("synced")

	publisher := publishWithAvahi(printer, awkwardInstance, "_ipp._tcp", "631", "rp=print", "Color=T")
	stream.Stdout.Await(`"added".*"_ipp._tcp".*Büro v1.2`)
	// With a locator, the answer can come only from the server.
	items := decodeLines[lookup.Item](t, desk.Run(binary, "find", "_ipp._tcp", "Color=T", "--json", "--timeout", "20s", "--locator", hub.Addr().String()))
	if len(items) != 1 || items[0].Name != awkwardInstance {
		t.Fatalf("found %+v", items)
	}
	want := printer.Addr().String()
	proc.Eventually(t, "the printer's IPv4 address", func() bool { return desk.Run(binary, "find", "_ipp._tcp", "--addr", "--wait", "20s") == want+":631\n" })
	for kind, want := range map[string]string{"SRV": " 631 ", "A": want, "TXT": "rp=print"} {
		if got := hub.Run("dig", "@127.0.0.1", "-p", "5300", "+short", "_ipp._tcp.djinn.", kind); !strings.Contains(got, want) {
			t.Errorf("dig %s printed %q, want %q", kind, got, want)
		}
	}
	publisher.Stop()
	stream.Stdout.Await(`"removed".*` + items[0].ID.String())
}

func TestLabAvahiIsBrowsedWithNoServer(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	printer, desk := l.Host("printer"), l.Host("desk")
	printer.Avahi()
	watch := desk.Start(binary, "watch", "_ipp._tcp/_color")
	watch.Stdout.Await("synced")
	var publishers []*proc.Process
	for i := range 5 {
		args := []string{"--service", fmt.Sprint("queue ", i), "_ipp._tcp", "631", "Color=T"}
		for key := range 25 {
			args = append(args, fmt.Sprintf("key%02d=%s", key, strings.Repeat("x", 26)))
		}
		publishers = append(publishers, printer.Start("avahi-publish", args...))
	}
	color := publishWithAvahi(printer, "--subtype", "_color._sub._ipp._tcp", "color", "_ipp._tcp", "631")
	for _, publisher := range publishers {
		publisher.Stderr.Await("^Established")
	}
	watch.Stdout.Await(`added +_ipp._tcp/_color +color `)
	for _, host := range []*lab.Host{desk, desk, printer} {
		if got := host.Run(binary, "find", "_ipp._tcp", "key00?", "key24?", "--addr"); got != strings.Repeat(printer.Addr().String()+":631\n", 5) {
			t.Errorf("on %s, find printed\n%s", host.Name(), got)
		}
	}
	script := `djinn() { "$0" "$@"; }; ` + manualBlocks(t, "guides/bonjour.md", "sh")[0]
	if got := desk.Run("sh", "-ec", script, binary); strings.Count(got, ":631") != 11 {
		t.Errorf("the manual's commands printed\n%s", got)
	}
	color.Stop()
	watch.Stdout.Await(`removed .* color .*\(cancelled\)`)
}

func TestLabCurlRegistrationShowsUpInAvahi(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hub, spare, laptop := l.Host("hub"), l.Host("spare"), l.Host("laptop")
	laptop.Avahi()
	hub.Avahi()
	publishWithAvahi(laptop, "taken", "_lamp._tcp", "1")
	flags := []string{"--export", "lamp", "--import", "all"}
	startBridge(t, hub, flags...)
	second := startBridge(t, spare, flags...)
	browse, beside := laptop.Start("avahi-browse", "-rp", "_lamp._tcp"), hub.Start("avahi-browse", "-rp", "_lamp._tcp")
	url := func(n int) string { return fmt.Sprintf("%s/services/00000000-0000-4000-8000-%012d", bridgeAPI, n) }
	put := func(n int, name, addr string) {
		hub.Run("curl", "-sf", "-X", "PUT", "-H", "Content-Type: application/json", url(n), "-d", fmt.Sprintf(
			`{"types":["lamp/dimmer"],"name":%q,"endpoints":[{"protocol":"tcp","addr":%q}],"attributes":[{"type":"Attr","fields":{"level":3}}]}`, name, addr))
	}
	put(1, "private", "127.0.0.1:80")
	put(2, awkwardInstance, "10.77.1.99:8080")
	for _, p := range []*proc.Process{browse, beside} {
		p.Stdout.Await(`^=;lan0;IPv4;` + regexp.QuoteMeta(awkwardInAvahi) + `;.*;10.77.1.99;8080;.*"level=3"`)
	}
	put(3, "taken", "10.77.1.98:8080")
	browse.Stdout.Await(`^=;lan0;IPv4;taken\\032\\0402\\041;.*;10.77.1.98;`)

	// One bridge's goodbye takes nothing away. The waits of the two browses outlast it.
	second.Stop()
	if got := laptop.Run("avahi-browse", "-tpk", "_dimmer._sub._lamp._tcp"); strings.Count(got, "+;lan0;IPv4;") != 2 {
		t.Errorf("by subtype:\n%s", got)
	}
	if got := laptop.Run("avahi-browse", "-atpk"); strings.Count(got, ";_lamp._tcp;") == 0 || strings.Contains(got, "private") {
		t.Errorf("all types:\n%s", got)
	}
	if got := browse.Stdout.String(); strings.Count(got, "+;lan0;IPv4;") != 3 || strings.Contains(got, "-;lan0;") {
		t.Errorf("avahi-browse printed\n%s", got)
	}
	if got := hub.Run("curl", "-sf", bridgeAPI+"/services?type=_lamp._tcp"); strings.Count(got, `"Origin"`) != 1 {
		t.Errorf("imported, beside Avahi's own lamp: %s", got)
	}
	hub.Run("curl", "-sf", "-X", "DELETE", url(2))
	browse.Stdout.Await(`^-;lan0;IPv4;` + regexp.QuoteMeta(awkwardInAvahi))
}

func TestLabAvahiSeesManyExportsAndYieldsTheirNames(t *testing.T) {
	t.Parallel()
	const lamps = 150
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, laptop := l.Host("hub"), l.Host("laptop")
	laptop.Avahi()
	startBridge(t, hub, "--export", "lamp")
	node, err := djinn.Join(hub.Context(t.Context()), djinn.IgnoreEnvironment(), djinn.State(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	browse := laptop.Start("avahi-browse", "-rp", "_lamp._tcp")
	for i := range lamps {
		if _, err := node.Register(t.Context(), lookup.Item{Types: []string{"lamp"}, Name: fmt.Sprintf("lamp%03d", i)}, lookup.Port("tcp", 80)); err != nil {
			t.Fatal(err)
		}
	}
	for range lamps {
		browse.Stdout.Await(`^=;lan0;IPv4;lamp\d+;.*;80;"djinn-id=`)
	}
	if got := laptop.Run(binary, "find", "_lamp._tcp", "--addr"); got != strings.Repeat(hub.Addr().String()+":80\n", lamps) {
		t.Errorf("browsing directly found %d", strings.Count(got, "\n"))
	}
	laptop.Start("avahi-publish", "--service", "lamp007", "_lamp._tcp", "1").Stderr.Await("Established under name 'lamp007 #2'")
}

func TestLabZeroconfBothWaysWithAKey(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, camera := l.Host("hub"), l.Host("camera")
	key := hub.Dir() + "/site.key"
	hub.Run(binary, "key", "new", "-o", key)
	startBridge(t, hub, "--key-file", key, "--import", "all", "--export", "lamp")
	watch := hub.Start(binary, "watch", "Origin.source=dns-sd", "--key-file", key, "--json")
	hub.Start(binary, "register", "safe", "--port", "80", "--key-file", key).Stdout.Await("safe")
	lamp := hub.Start(binary, "register", "lamp", "level=3", "--name", "Büro desk", "--port", "80", "--key-file", key)

	peer := camera.Start("/usr/bin/python3", "-X", "utf8", "testdata/zeroconf_peer.py", camera.Addr().String())
	watch.Stdout.Await(`"added".*"Büro cam".*` + camera.Addr().String() + `:554.*"path":"/live","raw":\{"\$bytes":"AP8="\}`)
	peer.Stdout.Await(`^added Büro desk._lamp._tcp.local. ` + hub.Addr().String() + ` 80 3$`)
	if status := camera.Start(binary, "find", "_safe._tcp", "--group", "other").Wait(); status != statusNoMatch {
		t.Errorf("browsing a type that is not exported gave status %d", status)
	}
	lamp.Stop()
	peer.Stdout.Await(`^removed Büro desk`)
	peer.Stop()
	watch.Stdout.Await(`"removed".*"Büro cam".*"cancelled"`)
}
