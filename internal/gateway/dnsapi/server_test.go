package dnsapi_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
)

func withDNS(config *server.Config) { config.DNS.Listen = ":53" }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func query(name string) *dns.Msg { return new(dns.Msg).SetQuestion(name, dns.TypeA) }

// askUDP returns nil if no answer comes from the address that was asked.
func askUDP(ctx context.Context, at netip.Addr, name string) *dns.Msg {
	synctest.Wait()
	conn := must(network.From(ctx).ListenUDP(ctx, netip.Addr{}, 0))
	defer conn.Close()
	defer time.AfterFunc(time.Second, func() { _ = conn.Close() }).Stop()
	_ = conn.WriteTo(must(query(name).Pack()), netip.AddrPortFrom(at, 53))
	buffer, reply := make([]byte, 2000), new(dns.Msg)
	n, from, err := conn.ReadFrom(buffer)
	if err != nil || from.Addr() != at || reply.Unpack(buffer[:n]) != nil {
		return nil
	}
	return reply
}

func dial(ctx context.Context) net.Conn { return must(network.From(ctx).Dial(ctx, "hub:53")) }

// askTCP returns nil if the connection is closed.
func askTCP(conn net.Conn, name string) *dns.Msg {
	framed := dns.Conn{Conn: conn}
	_ = framed.WriteMsg(query(name))
	reply, _ := framed.ReadMsg()
	return reply
}

func offer(node *djinn.Node, lease time.Duration, types ...string) {
	must(node.Register(context.Background(), lookup.Item{Types: types}, lookup.Port("tcp", 80), lookup.Lease(lease)))
}

func TestNoAnswerOutlastsTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub", withDNS)
		hub, desk := s.Host("hub").Addr(), s.Context("desk")
		offer(s.Node("lamp"), 6*time.Second, "lamp")
		offer(s.Node("fan"), time.Hour, "fan")
		if reply := askUDP(desk, hub, "fan.djinn."); reply.Answer[0].Header().Ttl != 10 {
			t.Errorf("under a long lease: %s", reply)
		}
		s.Host("lamp").Crash()
		var cachedUntil time.Time
		for reply := askUDP(desk, hub, "lamp.djinn."); reply.Rcode != dns.RcodeNameError; reply = askUDP(desk, hub, "lamp.djinn.") {
			if until := time.Now().Add(time.Duration(reply.Answer[0].Header().Ttl) * time.Second); until.After(cachedUntil) {
				cachedUntil = until
			}
			time.Sleep(70 * time.Millisecond)
		}
		if early := time.Since(cachedUntil); early < 0 || early > time.Second {
			t.Errorf("caches let go %v before the item went", early)
		}
	})
}

func TestAnOffLinkAskerMustUseTCP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		offer(s.Server("hub", withDNS).Node(), time.Minute, "lamp")
		s.Host("far", s.LAN("other"))
		s.Route(s.LAN("lan"), s.LAN("other"))
		reply := askUDP(s.Context("far"), s.Host("hub").Addr(), "lamp.djinn.")
		if !reply.Truncated || reply.Len() > query("lamp.djinn.").Len() {
			t.Errorf("over UDP: %s", reply)
		}
		conn := dial(s.Context("far"))
		defer conn.Close()
		for range 2 {
			if reply := askTCP(conn, "lamp.djinn."); len(reply.Answer) != 1 {
				t.Errorf("over TCP: %s", reply)
			}
		}
	})
}

func TestItListensOnTheServersInterfacesAsTheyChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub", withDNS)
		s.Server("shy", withDNS, func(config *server.Config) { config.Interfaces = []string{"lo"} })
		if askUDP(s.Context("desk"), s.Host("shy").Addr(), "djinn.") != nil || askUDP(s.Context("shy"), netip.MustParseAddr("127.0.0.1"), "djinn.") == nil {
			t.Error("a server on the loopback must answer there alone")
		}
		s.Host("hub").Interface("eth0").SetAddrs("10.1.9.1/16", "10.1.9.2/16")
		time.Sleep(2 * time.Second)
		if askUDP(s.Context("desk"), netip.MustParseAddr("10.1.9.2"), "djinn.") == nil {
			t.Error("no answer at the new address")
		}
	})
}

func TestIdleConnectionsAreBoundedAndEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub", withDNS)
		desk := s.Context("desk")
		for range 256 {
			dial(desk)
		}
		synctest.Wait()
		if askTCP(dial(desk), "djinn.") != nil || askUDP(desk, s.Host("hub").Addr(), "djinn.") == nil {
			t.Error("at the limit, TCP must be refused and UDP answered")
		}
		time.Sleep(11 * time.Second)
		if askTCP(dial(desk), "djinn.") == nil {
			t.Error("idle connections still hold their places")
		}
	})
}

func TestAKeyedServerShowsOnlyWhatItExports(t *testing.T) {
	key := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(key, []byte(secure.NewKey().Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		hub := s.Server("hub", withDNS, func(config *server.Config) {
			config.Security.KeyFile, config.Bridge.Export = key, []string{"printer"}
		})
		offer(hub.Node(), time.Minute, "printer/laser", "spy")
		offer(hub.Node(), time.Minute, "printers")
		for name, shown := range map[string]bool{
			"printer": true, "hub.printer-laser": true, "spy": false, "printers": false, "djinn.registrar": false, hub.ID().String(): false,
		} {
			if reply := askUDP(s.Context("desk"), s.Host("hub").Addr(), name+".djinn."); (reply.Rcode == dns.RcodeSuccess) != shown {
				t.Errorf("%s: %s", name, reply)
			}
		}
	})
}

func TestABadOrBusyAddressStopsTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		ctx := s.Context("hub")
		start := func(addr string) error {
			_, err := server.Start(ctx, server.Config{Memory: true, Logger: s.Logger("hub"), DNS: server.DNSConfig{Listen: addr}})
			return err
		}
		if err := start("53"); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("a bare port: %v", err)
		}
		defer must(network.From(ctx).ListenUDP(ctx, netip.Addr{}, 53)).Close()
		for _, addr := range []string{":53", "127.0.0.1:53"} {
			if err := start(addr); !network.IsAddrInUse(err) || !strings.Contains(err.Error(), "DNS at "+addr) {
				t.Errorf("%s: %v", addr, err)
			}
		}
		if open := s.Host("hub").Sockets(); open != 1 {
			t.Errorf("%d sockets are open", open)
		}
	})
}
