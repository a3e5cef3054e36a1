package bonjour_test

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

const (
	ipp         = "_ipp._tcp"
	awkwardName = `Büro v1.2 (2nd\floor)`
)

var (
	printers = lookup.Type(ipp)
	mdns     = netip.MustParseAddrPort("224.0.0.251:5353")
)

type rig struct {
	*site.Site
	t *testing.T
}

func run(t *testing.T, test func(*testing.T, rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, rig{site.New(t), t}) })
}

func imports(types ...string) func(*server.Config) {
	return func(c *server.Config) { c.Bridge.Import = types }
}

func exports(types ...string) func(*server.Config) {
	return func(c *server.Config) { c.Bridge.Export = types }
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// responder is a host's own mDNS daemon.
func (r rig) responder(host string) *dnssd.Endpoint {
	endpoint := must(dnssd.Open(r.Context(host), dnssd.Config{}))
	r.t.Cleanup(endpoint.Close)
	return endpoint
}

func (r rig) printer(host, name string, text ...string) *dnssd.Publication {
	return must(r.responder(host).Publish(dnssd.Instance{Name: name, Type: ipp, Port: 631, Text: text}))
}

func (r rig) register(node *djinn.Node, serviceType, name string, attributes ...string) *lookup.Registration {
	item := lookup.Item{Types: []string{serviceType}, Name: name, Attributes: must(tuple.ParseAttributes(attributes...))}
	return must(node.Register(r.t.Context(), item, lookup.Port("tcp", 80), lookup.RandomID()))
}

// browse returns the instances that a new browser on host finds, in order of name.
func (r rig) browse(host, serviceType string) (found []dnssd.Instance) {
	endpoint := r.responder(host)
	defer endpoint.Close()
	browser := must(endpoint.Browse(dnssd.Query{Type: serviceType}))
	pass(3 * time.Second)
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
	defer cancel()
	events, _ := browser.Next(ctx)
	for _, event := range events {
		found = append(found, event.Instance)
	}
	return found
}

func instanceNames(instances []dnssd.Instance) (names []string) {
	for _, in := range instances {
		names = append(names, in.Name)
	}
	return names
}

func itemNames(items []lookup.Item) (names []string) {
	for _, item := range items {
		names = append(names, item.Name)
	}
	return names
}

// socket joins the mDNS group on one of a host's interfaces.
func (r rig) socket(host, name string) network.PacketConn {
	stack := network.From(r.Context(host))
	conn := must(stack.ListenGroup(r.t.Context(), network.Select(must(stack.Interfaces()), []string{name})[0], mdns))
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

// advert is one answer that publishes an instance, made without our own responder.
func advert(label, serviceType string) *dns.Msg {
	name := label + "." + serviceType + ".local."
	m := &dns.Msg{MsgHdr: dns.MsgHdr{Response: true, Authoritative: true}}
	for _, line := range []string{
		serviceType + ".local. 4500 PTR " + name, name + " 120 SRV 0 0 631 box.local.", name + ` 4500 TXT "a=1"`, "box.local. 120 A 10.1.9.9",
	} {
		m.Answer = append(m.Answer, must(dns.NewRR(line)))
	}
	return m
}

func (r rig) send(conn network.PacketConn, m *dns.Msg) {
	if err := conn.WriteTo(must(m.Pack()), mdns); err != nil {
		r.t.Fatal(err)
	}
}

// A recorder keeps the events of a watch as words, such as "removed desk expired".
type recorder struct {
	mu     sync.Mutex
	events []string
}

func (r rig) record(watch func(func(lookup.Event, error) bool)) *recorder {
	rec := &recorder{}
	go func() {
		for event, err := range watch {
			if err == nil && event.Kind != lookup.Stale {
				rec.mu.Lock()
				rec.events = append(rec.events, strings.TrimSpace(string(event.Kind)+" "+event.Item.Name+" "+string(event.Reason)))
				rec.mu.Unlock()
			}
		}
	}()
	synctest.Wait()
	return rec
}

// after lets time pass, and returns the events since it was last called.
func (rec *recorder) after(d time.Duration) []string {
	pass(d)
	rec.mu.Lock()
	defer rec.mu.Unlock()
	events := rec.events
	rec.events = nil
	return events
}
