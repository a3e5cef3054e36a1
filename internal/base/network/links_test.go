package network_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(ctx context.Context, t *testing.T, port int, patterns ...string) (net.Listener, error) {
	links := must(network.Watch(ctx, patterns))
	t.Cleanup(links.Close)
	listener, err := network.Listen(ctx, links, port)
	if err == nil {
		t.Cleanup(func() { listener.Close() })
	}
	return listener, err
}

func TestLinksSettle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := memnet.New().Host("a")
		links := must(network.Watch(host.Context(t.Context()), nil))
		defer links.Close()
		_, changed := links.Current()
		host.Unplug()
		time.Sleep(100 * time.Millisecond)
		host.Plug()
		select {
		case <-changed:
			t.Fatal("a flicker was published")
		case <-time.After(time.Minute):
		}

		for i := range 4 {
			host.Interface("eth0").SetAddrs(fmt.Sprintf("10.1.1.%d/16", i))
			time.Sleep(400 * time.Millisecond)
		}
		select {
		case <-changed:
		default:
			t.Fatal("a lasting burst held back the change")
		}
		if ifaces, _ := links.Current(); fmt.Sprint(ifaces[1].Addrs) != "[10.1.1.3/16]" {
			t.Errorf("published %v", ifaces)
		}
	})
}

func TestARestrictedListenerFollowsItsInterfaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := memnet.New().Host("a")
		ctx := host.Context(t.Context())
		listener := must(listen(ctx, t, 0, "wlan*"))
		accepts := func(addr string, want bool) {
			t.Helper()
			time.Sleep(2 * time.Second)
			_, err := network.From(ctx).Dial(ctx, fmt.Sprint(addr, ":", listener.Addr().(*net.TCPAddr).Port))
			if (err == nil) != want {
				t.Fatalf("dial %s: %v", addr, err)
			}
			if want && !network.IsLocal(must(listener.Accept())) {
				t.Error("a connection from this host is not local")
			}
		}
		wlan := host.Attach("wlan0", nil, "10.5.0.1/24")
		accepts("10.5.0.1", true)
		accepts("127.0.0.1", false)
		accepts(host.Addr().String(), false)
		wlan.SetAddrs("10.6.0.1/24", "fe80::1/64")
		accepts("10.6.0.1", true)
		accepts("[fe80::1%wlan0]", true)
		listener.Close()
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) || host.Sockets() != 6 {
			t.Errorf("after Close: %v, and %d sockets beside the three connections", err, host.Sockets()-6)
		}
	})
}

func TestListenRefusesAPortThatIsTakenAtAnyAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := memnet.New().Host("a")
		ctx := host.Context(t.Context())
		must(listen(ctx, t, 80, "eth0"))
		for _, patterns := range [][]string{nil, {"lo", "eth0"}} {
			if _, err := listen(ctx, t, 80, patterns...); !network.IsAddrInUse(err) || host.Sockets() != 1 {
				t.Errorf("%q: %v, and %d sockets", patterns, err, host.Sockets())
			}
		}
		if _, err := listen(ctx, t, 65536); !errors.Is(err, fault.ErrInvalid) {
			t.Error(err)
		}
	})
}

func TestDialFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := memnet.New()
		must(listen(n.Host("b").Context(t.Context()), t, 80))
		ctx, cancel := context.WithTimeout(n.Host("a").Context(t.Context()), time.Minute)
		defer cancel()
		for addrs, want := range map[string]time.Duration{
			"b:81 b:82 b:80": 0,
			"10.1.9.1:80 10.1.9.2:80 10.1.9.3:80 10.1.9.4:80 b:80": time.Second,
		} {
			start := time.Now()
			if conn := must(network.DialFirst(ctx, strings.Fields(addrs))); time.Since(start) != want || network.IsLocal(conn) {
				t.Errorf("%s: reached %s after %s, want %s", addrs, conn.RemoteAddr(), time.Since(start), want)
			}
		}
		_, err := network.DialFirst(ctx, []string{"10.1.0.1:81", "10.1.0.1:82", "10.1.9.1:80"})
		const text = "dial 10.1.0.1:81, 10.1.0.1:82: connection refused; 10.1.9.1:80: context deadline exceeded"
		if !errors.Is(err, syscall.ECONNREFUSED) || !errors.Is(err, context.DeadlineExceeded) || err.Error() != text {
			t.Error(err)
		}
	})
}

func TestRaceClosesTheLosers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := memnet.New()
		must(listen(n.Host("b").Context(t.Context()), t, 80))
		ctx := n.Host("a").Context(t.Context())
		must(network.Race(ctx, []string{"b:80", "b:80", "b:80"}, func(ctx context.Context, addr string) (net.Conn, error) {
			defer time.Sleep(time.Second)
			return network.From(ctx).Dial(ctx, addr)
		}))
		time.Sleep(time.Minute)
		if open := n.Host("a").Sockets(); open != 1 {
			t.Errorf("%d connections are open", open)
		}
	})
}
