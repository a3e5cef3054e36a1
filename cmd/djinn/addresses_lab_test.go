//go:build lab

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
)

const dockerAddr = "172.17.0.1"

func TestLabADockerBridgeStaysOnItsHost(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, laptop := l.Host("hub"), l.Host("laptop")
	hub.Attach("docker0", l.LAN("containers")).SetAddr(dockerAddr + "/16")
	laptop.Avahi()
	startBridge(t, hub, "--export", "web", "--dns", "127.0.0.1:5300")
	hub.Start(binary, "register", "web", "--name", "site", "--port", "8080").Stdout.Await("site")

	host := laptop.Start("avahi-browse", "-rp", "_web._tcp").Stdout.Await(`^=;lan0;IPv4;site;[^;]*;local;([^;]+);`)[1]
	for what, got := range map[string]string{
		"Avahi":       laptop.Run("avahi-resolve", "-4", "--name", host),
		"mDNS":        laptop.Run("/usr/bin/python3", "-c", listAddresses, laptop.Addr().String()),
		"a forwarder": hub.Run("dig", "@127.0.0.1", "-p", "5300", "+short", "web.djinn"),
		"find":        laptop.Run(binary, "find", "web", "--json", "--wait", "20s"),
	} {
		if !strings.Contains(got, hub.Addr().String()) || strings.Contains(got, dockerAddr) {
			t.Errorf("%s gives %s", what, got)
		}
	}
}

// listAddresses prints every address of the instance, of which Avahi shows only one.
const listAddresses = `import sys, zeroconf
print(zeroconf.Zeroconf(interfaces=sys.argv[1:]).get_service_info("_web._tcp.local.", "site._web._tcp.local.", 20000).parsed_addresses())`

func TestLabANewInterfaceProbesNowhereElse(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, laptop := l.Host("hub"), l.Host("laptop")
	startBridge(t, hub, "--export", "web")
	capture := func(host *lab.Host) *proc.Process {
		p := host.Start("tcpdump", "-l", "-n", "--immediate-mode", "-i", "lan0", "udp port 5353")
		p.Stderr.Await("listening on")
		return p
	}
	const probe, announcement = `ANY \(QM\)\? site\._web`, `PTR site\._web`
	onLAN := capture(laptop)
	hub.Start(binary, "register", "web", "--name", "site", "--port", "8080")
	onLAN.Stdout.Await(announcement)
	containers := l.LAN("containers")
	inContainer := capture(l.Host("container", containers))
	onLAN.Stdout.Await(announcement) // of the other family, so all probes are over
	before := strings.Count(onLAN.Stdout.String(), "ANY (QM)? site")

	hub.Attach("docker0", containers)
	inContainer.Stdout.Await(probe)
	inContainer.Stdout.Await(announcement)
	onLAN.Stop()
	if after := strings.Count(onLAN.Stdout.String(), "ANY (QM)? site"); before == 0 || after != before {
		t.Errorf("%d probes on the LAN at first, and %d in the end", before, after)
	}
}

func TestLabACheckTestsWhatIsListed(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub := l.Host("hub")
	hub.IP("addr add fd77::1/64 dev lan0")
	startBridge(t, hub)
	listenOnHost(t, hub, "127.0.0.1:8000")
	listenOnHost(t, hub, hub.Addr().String()+":8001")
	listenOnHost(t, hub, "[::1]:8002")
	register := func(name, port string, flags ...string) *proc.Process {
		return hub.Start(binary, append([]string{"register", "web", "--name", name, "--port", port, "--check", "tcp"}, flags...)...)
	}
	register("private", "8000").Stderr.Await("fails its check.*only on the loopback")
	register("localhost", "8002").Stderr.Await("fails its check.*accepts on ::1")
	register("confined", "8000", "--iface", "lo").Stdout.Await("127.0.0.1:8000")
	register("partly", "8001").Stderr.Await(`accepts no connection: \[fd77::1\]:8001$`)
	register("forwarded", "8000", "--advertise", "10.77.1.99:80").Stderr.Await("checked at port 8000 of this machine, and not at 10.77.1.99:80")
	if got := hub.Run(binary, "find", "web"); strings.Contains(got, "private") {
		t.Errorf("find printed\n%s", got)
	}
}

func TestLabHAProxyFillsAServerTemplate(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub := l.Host("hub")
	startBridge(t, hub, "--dns", "127.0.0.1:7153")
	holders := map[string]*proc.Process{}
	for i, name := range []string{"east", "west"} {
		host, port := l.Host(name), fmt.Sprint(8000+i)
		listenOnHost(t, host, ":"+port)
		holders[name] = host.Start(binary, "register", "web", "--port", port)
		holders[name].Stdout.Await("web")
	}
	if got := hub.Run("dig", "@127.0.0.1", "-p", "7153", "+short", "djinn", "NS"); got != "djinn.\n" {
		t.Errorf("the zone's name servers are %q", got)
	}

	config := filepath.Join(hub.Dir(), "haproxy.cfg")
	frame := "global\n  maxconn 100\ndefaults\n  timeout connect 5s\n  timeout client 5s\n  timeout server 5s\nfrontend in\n  bind :80\n  default_backend web\n"
	if err := os.WriteFile(config, []byte(frame+manualBlocks(t, "guides/dns.md", "haproxy")[0]), 0o600); err != nil {
		t.Fatal(err)
	}
	proxy := hub.Start("haproxy", "-db", "-f", config)
	for range holders {
		proxy.Stderr.Await(`web/web\d+ .*is UP`)
	}
	reached := func() []string {
		var names []string
		for range 4 {
			names = append(names, whoAnswers(t, hub, "127.0.0.1:80"))
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	proc.Eventually(t, "both servers", func() bool { return slices.Equal(reached(), []string{"east", "west"}) })
	holders["east"].Stop()
	proxy.Stderr.Await(`web/web\d+ is going DOWN`)
	proc.Eventually(t, "one server", func() bool { return slices.Equal(reached(), []string{"west"}) })
}

func TestLabSloppyDevicesAreImportedApart(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	east, west := l.LAN("east"), l.LAN("west")
	hub := l.Host("hub", east, west)
	startBridge(t, hub, "--import", "_meter._tcp")
	var want []string
	for i, meter := range []struct {
		name string
		lan  *lab.LAN
	}{{"Meter v1.2", east}, {"attic", east}, {"cellar", west}} {
		host, port := l.Host(fmt.Sprint("meter", i), meter.lan), fmt.Sprint(80+i)
		host.Start("/usr/bin/python3", "testdata/zeroconf_meter.py", meter.name, port, host.Addr().String(), dockerAddr)
		want = append(want, fmt.Sprintf("%s [%s:%s]", meter.name, host.Addr(), port))
	}
	var got []string
	defer func() { t.Logf("imported %q, want %q", got, want) }()
	proc.Eventually(t, "each meter at its own address", func() bool {
		got = nil
		for _, item := range decodeLines[lookup.Item](t, hub.Run(binary, "find", "_meter._tcp", "--json", "--wait", "20s", "--locator", "127.0.0.1")) {
			got = append(got, fmt.Sprint(item.Name, " ", item.Addrs("")))
		}
		return slices.Equal(got, want)
	})
}

func TestLabNATSPyAnswersARequest(t *testing.T) {
	t.Parallel()
	const url = "nats://127.0.0.1"
	hub := newBusHost(t, lab.New(t).Host("hub"))
	hub.Start("nats-server").Stderr.Await("Server is ready")
	hub.Start("test-python", "testdata/nats_responder.py", url).Stdout.Await("ready")
	router := hub.djinn("", "route", "--to", url)
	router.Stderr.Await("routing")
	if got := hub.run("", "request", "ask.python", `{"n":1}`); got != `{"n":1}`+"\n" {
		t.Errorf("nats-py answered %s", got)
	}
}

func TestLabDoctorAsksAStockClientOnTheChosenInterfaces(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	east, west := l.LAN("east"), l.LAN("west")
	hub, walled := l.Host("hub", east, west), l.Host("walled", east)
	startBridge(t, hub)
	// Multicast answers go too, since the stock client overhears them. Djinn still has IPv6.
	walled.Drop("ip saddr " + hub.Interface("lan0").Addr().String() + " udp sport 5353")
	// Each of these may use one interface. Multicast is routed to lan0.
	onDefault, onOther := l.Host("default", east, west), l.Host("other", east, west)
	borrower := l.Host("borrower", east, west)
	borrower.IP("route replace 224.0.0.0/4 dev lan0 src " + borrower.Interface("lan1").Addr().String())
	var captures []*proc.Process
	for host, barred := range map[*lab.Host]string{onDefault: "lan1", onOther: "lan0", borrower: "lan0"} {
		capture := host.Start("tcpdump", "-l", "-n", "--immediate-mode", "-Q", "out", "-i", barred, "igmp or udp")
		capture.Stderr.Await("listening on")
		captures = append(captures, capture)
	}
	for want, run := range map[string]*proc.Process{
		`ok +stock-client hub .*finds it too, asking on lan0\n`: onDefault.Start(binary, "doctor", "--iface", "lan0"),
		`note +stock-client: .*was not asked`:                   onOther.Start(binary, "doctor", "--iface", "lan1"),
		`note +stock-client: .*was not asked: .* on lan0,`:      borrower.Start(binary, "doctor", "--iface", "lan1"),
		`warning +stock-client hub .*does not find it`:          walled.Start(binary, "doctor"),
		`ok +stock-client hub .*asking on lo, lan0, lan1\n`:     hub.Start(binary, "doctor"),
	} {
		if status := run.Wait(); status != statusDone || !regexp.MustCompile(want).MatchString(run.Stdout.String()) {
			t.Errorf("status %d and\n%swant %s", status, run.Stdout, want)
		}
	}
	for _, capture := range captures {
		if capture.Stop(); strings.TrimSpace(capture.Stdout.String()) != "" {
			t.Errorf("an interface that was not chosen sent\n%s", capture.Stdout)
		}
	}
}
