//go:build lab

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

// A busHost runs a server, and commands that attach to that server.
type busHost struct {
	*lab.Host
	t      *testing.T
	binary string
	flags  []string // for every command
}

func newBusHost(t *testing.T, host *lab.Host, flags ...string) busHost {
	h := busHost{host, t, proc.Build(t, "cmd/djinn"), flags}
	h.Start(h.binary, append([]string{"serve", "--memory", "--http", "off"}, flags...)...)
	return h
}

func (h busHost) djinn(input string, args ...string) *proc.Process {
	cmd := h.Command(h.binary, slices.Concat(args, h.flags, []string{"--locator", "127.0.0.1", "--timeout", "20s"})...)
	cmd.Stdin = strings.NewReader(input)
	return proc.Start(h.t, cmd)
}

func (h busHost) run(input string, args ...string) string {
	h.t.Helper()
	p := h.djinn(input, args...)
	if status := p.Wait(); status != 0 {
		h.t.Fatalf("%s: status %d", p, status)
	}
	return p.Stdout.String()
}

func (h busHost) sub(pattern string, count int) *proc.Process {
	p := h.djinn("", "sub", pattern, "--json", "--count", fmt.Sprint(count))
	p.Stderr.Await("listening on")
	return p
}

func (h busHost) pub(subject string, first, last int) {
	h.run(messageLines(first, last), "pub", subject)
}

func messageLines(first, last int) string {
	var lines strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&lines, "{\"n\":%d}\n", n)
	}
	return lines.String()
}

type daemonStats struct {
	Transmitted, Multicast, Repairs uint64
	Subscriptions                   []bus.SubscriptionStats
	Peers                           []bus.PeerStats
}

// stats describes the host's own daemon, or is zero until lookup lists that.
func (h busHost) stats() daemonStats {
	p := h.djinn("", "call", "djinn.bus", "stats", "--where", "name="+h.Name(), "--json")
	if p.Wait() != 0 {
		return daemonStats{}
	}
	return decodeLines[daemonStats](h.t, p.Stdout.String())[0]
}

func (h busHost) hearsMulticastOf(peer busHost) bool {
	return slices.ContainsFunc(h.stats().Peers, func(p bus.PeerStats) bool { return p.Name == peer.Name() && p.Transport == "multicast" })
}

func (h busHost) awaitRouted(pattern string) {
	proc.Eventually(h.t, "a router's subscription to "+pattern, func() bool {
		return slices.ContainsFunc(h.stats().Subscriptions, func(s bus.SubscriptionStats) bool { return s.Router && s.Pattern == pattern })
	})
}

// expectNumbers checks that a subscriber ends having printed 1 to last, and no loss.
func expectNumbers(t *testing.T, sub *proc.Process, last int) {
	t.Helper()
	// Printing JSON is the slow part on a busy machine, so the time limit is on silence alone.
	for printed := -1; printed < len(sub.Stdout.String()); {
		printed = len(sub.Stdout.String())
		select {
		case <-sub.Done():
		case <-time.After(proc.Patience):
		}
	}
	status := sub.Wait()
	got := decodeLines[struct{ Fields struct{ N int } }](t, sub.Stdout.String())
	if status != 0 || len(got) != last || strings.Contains(sub.Stderr.String(), "lost") {
		t.Fatalf("%s: status %d after %d messages", sub, status, len(got))
	}
	for i, m := range got {
		if m.Fields.N != i+1 {
			t.Fatalf("%s: message %d is in place %d", sub, m.Fields.N, i+1)
		}
	}
}

func TestLabBusAtTenPercentLossAndToASecondLAN(t *testing.T) {
	const total = 100_000
	l := lab.New(t)
	plant, office := l.LAN("plant"), l.LAN("office")
	a, b, c := newBusHost(t, l.Host("a", plant)), newBusHost(t, l.Host("b", plant)), newBusHost(t, l.Host("c", plant))
	far := newBusHost(t, l.Host("far", office))
	atB, atC := b.sub("sensor.>", total), c.sub("sensor.*", total)
	proc.Eventually(t, "multicast", func() bool { return b.hearsMulticastOf(a) && c.hearsMulticastOf(a) })

	for _, h := range []busHost{a, b, c} {
		h.Drop("numgen random mod 100 < 10") // TCP's packets too
	}
	publisher := a.djinn(messageLines(1, total), "pub", "sensor.flow")
	expectNumbers(t, atB, total)
	expectNumbers(t, atC, total)
	if status := publisher.Wait(); status != 0 {
		t.Fatalf("%s: status %d", publisher, status)
	}
	l.Heal()
	stats := a.stats()
	t.Logf("%d packets multicast, %d repaired", stats.Multicast, stats.Repairs)
	if stats.Transmitted != total || stats.Repairs < stats.Multicast/20 || stats.Repairs == 0 {
		t.Errorf("the messages did not come by repaired multicast: %+v", stats)
	}

	gateway := l.Host("gateway", plant, office)
	gateway.Start(b.binary, "route", "--locator", b.Addr().String(), "--to", "djinn://"+far.Addr().String(), "--export", "alarm.>")
	everything := far.sub(">", 1000)
	b.awaitRouted("alarm.>")
	a.pub("sensor.flow", 5001, 5100)
	a.pub("alarm.fire", 1, 500)
	a.pub("payroll.march", 6001, 6100)
	a.pub("alarm.flood", 501, 1000)
	expectNumbers(t, everything, 1000)
}

type hostDialer struct{ ctx context.Context }

func (d hostDialer) Dial(_, addr string) (net.Conn, error) {
	return network.From(d.ctx).Dial(d.ctx, addr)
}

func TestLabBusThroughNATS(t *testing.T) {
	l := lab.New(t)
	east, west := l.LAN("east"), l.LAN("west")
	hub := l.Host("hub", east, west)
	a, b := newBusHost(t, l.Host("a", east)), newBusHost(t, l.Host("b", west))
	url := func(iface string) string { return "nats://" + hub.Interface(iface).Addr().String() }
	routers := []*proc.Process{
		a.djinn("", "route", "--to", url("lan0"), "--export", "sensor.>,ask.>", "--import", "cmd.>,sensor.>"),
		b.djinn("", "route", "--to", url("lan1")),
	}
	routers[0].Stderr.Await("waiting for NATS")
	hub.Start("nats-server").Stderr.Await("Server is ready")
	stock, err := nats.Connect(url("lan0"), nats.SetCustomDialer(hostDialer{hub.Context(t.Context())}))
	bustest.Must(t, err)
	defer stock.Close()
	sensors, err := stock.SubscribeSync("*.temp")
	bustest.Must(t, err)
	_, err = stock.Subscribe("ask.stock", func(m *nats.Msg) { _ = m.Respond([]byte(`{"from":"stock"}`)) })
	bustest.Must(t, err)

	// NATS says "no responders" until a router has subscribed for the LAN. Each answer goes back by inbox.
	askUntilAnswered := func(h busHost, pattern, subject string) {
		listener := h.djinn("", "sub", pattern)
		answers, err := stock.SubscribeSync(stock.NewInbox())
		bustest.Must(t, err)
		proc.Eventually(t, "a subscription at NATS", func() bool {
			bustest.Must(t, stock.PublishRequest(subject, answers.Subject, nil))
			bustest.Must(t, stock.Flush())
			_, refused := answers.NextMsg(proc.Patience / 300)
			return refused != nats.ErrNoResponders //nolint:errorlint // The client returns the sentinel itself.
		})
		h.run("", "pub", listener.Stdout.Await(`reply to (\S+)`)[1], `{"ok":true}`)
		if answer, err := answers.NextMsg(proc.Patience); err != nil || string(answer.Data) != `{"ok":true}` {
			t.Fatalf("the answer from %s is %v, %v", h.Name(), answer, err)
		}
	}
	atA, atB, commands := a.sub("sensor.temp", 2000), b.sub("sensor.>", 2000), a.sub("cmd.go.*", 2)
	a.sub("cmd.*.now", 2) // It overlaps, so NATS sends the router two copies.
	for _, router := range routers {
		router.Stderr.Await("routing")
	}
	askUntilAnswered(a, "cmd.ping", "cmd.ping")
	askUntilAnswered(b, "ping.b", "ping.b")

	a.pub("private.temp", 9001, 9010)
	a.pub("sensor.temp", 1, 2000)
	expectNumbers(t, atA, 2000)
	expectNumbers(t, atB, 2000)
	for n := 1; n <= 2000; n++ {
		if m, err := sensors.NextMsg(proc.Patience); err != nil || string(m.Data) != fmt.Sprintf(`{"n":%d}`, n) {
			t.Fatalf("in place of %d a stock client got %v, %v", n, m, err)
		}
	}

	for _, payload := range []string{`{"n":1}`, "not JSON", `{"n":2}`} {
		bustest.Must(t, stock.Publish("cmd.go.now", []byte(payload)))
	}
	commands.Stdout.Await(`"seq":\d+,"fields":\{"n":1\}`)
	commands.Stderr.Await("1 message may have been lost")
	commands.Stdout.Await(`"fields":\{"n":2\}`)
	if got := a.run("", "request", "ask.stock"); got != `{"from":"stock"}`+"\n" {
		t.Errorf("a stock client answered %s", got)
	}
	if extra, _, _ := sensors.Pending(); extra > 0 {
		t.Errorf("%d messages came back to NATS", extra)
	}

	key := filepath.Join(t.TempDir(), "site.key")
	hub.Run(a.binary, "key", "new", "-o", key)
	hub.Start(a.binary, "route", "--to", url("lan0"), "--key-file", key).Stderr.Await("unencrypted")
}

func TestLabBusReportsLossesOnTheWayToNATSAndResumes(t *testing.T) {
	l := lab.New(t)
	east, west := l.LAN("east"), l.LAN("west")
	hub := l.Host("hub", east, west)
	a, b := newBusHost(t, l.Host("a", east)), newBusHost(t, l.Host("b", west))
	config := filepath.Join(t.TempDir(), "nats.conf")
	bustest.Must(t, os.WriteFile(config, []byte("max_payload: 1024\n"), 0o600))
	broker := hub.Start("nats-server", "-c", config)
	broker.Stderr.Await("Server is ready")
	exporter := a.djinn("", "route", "--to", "nats://"+hub.Interface("lan0").Addr().String(), "--export", "n")
	b.djinn("", "route", "--to", "nats://"+hub.Interface("lan1").Addr().String())
	sub := b.sub("n", 1_000_000)
	// NATS keeps nothing for a router that has yet to subscribe, so this repeats a message until it crosses.
	crosses := func(n int) {
		proc.Eventually(t, "a message through NATS", func() bool {
			a.pub("n", n, n)
			return strings.Contains(sub.Stdout.String(), fmt.Sprintf(`{"n":%d}`, n))
		})
	}
	crosses(1)
	a.run("", "pub", "n", `{"long":"`+strings.Repeat("x", 2000)+`"}`)
	sub.Stderr.Await("1 message may have been lost")

	a.Drop("tcp sport 4222") // The importer's connection stays up.
	exporter.Stderr.Await("waiting for NATS")
	l.Heal()
	sub.Stderr.Await("unknown number of messages")
	crosses(2)

	broker.Kill()
	hub.Start("nats-server", "-c", config)
	sub.Stderr.Await("unknown number of messages")
	crosses(3)
}

func TestLabBusRoutesWithAKey(t *testing.T) {
	l := lab.New(t)
	east, west := l.LAN("east"), l.LAN("west")
	binary, key := proc.Build(t, "cmd/djinn"), filepath.Join(t.TempDir(), "site.key")
	gateway := l.Host("gateway", east, west)
	gateway.Run(binary, "key", "new", "-o", key)
	a, b := newBusHost(t, l.Host("a", east), "--key-file", key), newBusHost(t, l.Host("b", west), "--key-file", key)
	route := []string{"route", "--locator", a.Addr().String(), "--to", "djinn://" + b.Addr().String()}
	sub := b.sub("n", 100)
	if keyless := gateway.Start(binary, route...); keyless.Wait() != statusDenied {
		t.Errorf("a router with no key said %s", keyless.Stderr)
	}
	gateway.Start(binary, append(route, "--key-file", key)...)
	a.awaitRouted("n")
	a.pub("n", 1, 100)
	expectNumbers(t, sub, 100)
}
