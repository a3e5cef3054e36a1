package memnet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

func stack(host *memnet.Host) network.Stack { return network.From(host.Context(context.Background())) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func dial(from network.Stack, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return from.Dial(ctx, addr)
}

// link is a connection from host a to host b.
type link struct {
	*testing.T
	net       *memnet.Network
	a, b      *memnet.Host
	near, far net.Conn
}

func onLink(t *testing.T, name string, test func(link)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			l := link{T: t, net: memnet.New()}
			l.a, l.b = l.net.Host("a"), l.net.Host("b")
			listener := must(stack(l.b).Listen(t.Context(), ":80"))
			l.near, l.far = must(dial(stack(l.a), "b:80")), must(listener.Accept())
			test(l)
		})
	})
}

// expect reads for up to a second, and checks what came and how reading ended.
func (l link) expect(conn net.Conn, text string, end error) {
	l.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	got, err := io.ReadAll(conn)
	if string(got) != text || !errors.Is(err, end) {
		l.Fatalf("read %q, %v; want %q, %v", got, err, text, end)
	}
}

func (l link) expectDial(from network.Stack, addr string, want error) {
	l.Helper()
	if _, err := dial(from, addr); !errors.Is(err, want) {
		l.Fatalf("dial %s: %v, want %v", addr, err, want)
	}
}

var silence, swallowed = os.ErrDeadlineExceeded, context.DeadlineExceeded

func TestStreams(t *testing.T) {
	onLink(t, "close follows the data", func(l link) {
		must(l.near.Write([]byte("hello")))
		l.near.Close()
		l.expect(l.far, "hello", nil)
		l.expect(l.near, "", net.ErrClosed)
		if got := l.far.RemoteAddr().(*net.TCPAddr).AddrPort().Addr(); got != l.a.Addr() {
			l.Errorf("peer is %s, want %s", got, l.a.Addr())
		}
	})
	onLink(t, "the window is bounded", func(l link) {
		_ = l.near.SetWriteDeadline(time.Now().Add(time.Second))
		if n, err := l.near.Write(make([]byte, 2*memnet.Window)); n != memnet.Window || !errors.Is(err, silence) {
			l.Fatalf("wrote %d, %v", n, err)
		}
		_ = l.near.SetWriteDeadline(time.Time{})
		go func() { must(l.near.Write(make([]byte, 3*memnet.Window))); l.near.Close() }()
		if n := must(io.Copy(io.Discard, l.far)); n != 4*memnet.Window {
			l.Fatalf("read %d bytes", n)
		}
	})
	onLink(t, "a blocked writer learns that the reader closed", func(l link) {
		time.AfterFunc(time.Second, func() { l.far.Close() })
		if _, err := l.near.Write(make([]byte, 3*memnet.Window)); !errors.Is(err, syscall.EPIPE) {
			l.Fatal(err)
		}
	})
	onLink(t, "dials", func(l link) {
		l.expectDial(stack(l.a), "b:81", syscall.ECONNREFUSED)
		l.expectDial(stack(l.a), "127.0.0.1:80", syscall.ECONNREFUSED)
		l.expectDial(stack(l.b), "127.0.0.1:80", nil)
		l.expectDial(stack(l.a), "10.1.9.9:80", swallowed)
		if _, err := stack(l.b).Listen(l.Context(), "127.0.0.1:80"); !network.IsAddrInUse(err) {
			l.Fatal(err)
		}
		other := l.net.Host("c", l.net.LAN("other"))
		l.expectDial(stack(other), "b:80", swallowed)
		l.net.Route(l.net.LAN("lan"), l.net.LAN("other"))
		l.expectDial(stack(other), "b:80", nil)
	})
	onLink(t, "link-local addresses need their zone", func(l link) {
		l.a.Attach("wlan0", l.net.LAN("air"), "fe80::a/64")
		l.b.Attach("wlan7", l.net.LAN("air"), "fe80::b/64")
		l.expectDial(stack(l.a), "[fe80::b%wlan0]:80", nil)
		l.expectDial(stack(l.a), "[fe80::b%eth0]:80", swallowed)
	})
}

func TestOutagesHoldBytesBack(t *testing.T) {
	for name, outage := range map[string]func(link) (end func()){
		"unplug":    func(l link) func() { l.b.Unplug(); return l.b.Plug },
		"pause":     func(l link) func() { l.b.Pause(); return l.b.Resume },
		"partition": func(l link) func() { l.net.Partition(l.b); return l.net.Heal },
		"block":     func(l link) func() { l.net.Block(l.a, l.b); return l.net.Heal },
		"address": func(l link) func() {
			old, eth0 := l.a.Addr().String()+"/16", l.a.Interface("eth0")
			eth0.SetAddrs()
			return func() { eth0.SetAddrs(old) }
		},
	} {
		onLink(t, name, func(l link) {
			end := outage(l)
			must(l.near.Write([]byte("late")))
			l.near.Close()
			l.expect(l.far, "", silence)
			l.expectDial(stack(l.a), "b:80", swallowed)
			end()
			l.expect(l.far, "late", nil)
		})
	}
}

func TestDeaths(t *testing.T) {
	onLink(t, "crash", func(l link) {
		old := stack(l.b)
		l.b.Crash()
		l.far.Close()
		l.expect(l.near, "", silence)
		l.expectDial(stack(l.a), "b:80", swallowed)
		l.b.Restart()
		l.expect(l.near, "", silence)
		must(l.near.Write([]byte("?")))
		l.expect(l.near, "", syscall.ECONNRESET)
		if _, err := old.Listen(l.Context(), ":80"); err == nil {
			l.Fatal("a context outlived its host's crash")
		}
		must(stack(l.b).Listen(l.Context(), ":80"))
	})
	onLink(t, "kill", func(l link) {
		l.b.Kill()
		l.expect(l.near, "", syscall.ECONNRESET)
		l.expectDial(stack(l.a), "b:80", syscall.ECONNREFUSED)
	})
	onLink(t, "cut", func(l link) {
		l.net.Block(l.b, l.a)
		must(l.near.Write([]byte("request")))
		must(l.far.Write([]byte("reply")))
		l.net.Cut(l.a, l.b)
		l.net.Heal()
		l.expect(l.far, "request", syscall.ECONNRESET)
		l.expect(l.near, "", syscall.ECONNRESET)
	})
}
