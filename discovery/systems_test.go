package discovery_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/doctor"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

// A likeXNU host refuses, as macOS does, to send from a socket that is bound to a group's address.
type likeXNU struct{ network.Stack }

func (x likeXNU) Context(ctx context.Context) context.Context { return network.With(ctx, x) }

func (x likeXNU) ListenGroup(ctx context.Context, iface network.Interface, group netip.AddrPort) (network.PacketConn, error) {
	conn, err := x.Stack.ListenGroup(ctx, iface, group)
	if err == nil && conn.LocalAddr().Addr().IsMulticast() {
		conn = muteSocket{conn}
	}
	return conn, err
}

type muteSocket struct{ network.PacketConn }

func (muteSocket) WriteTo([]byte, netip.AddrPort) error { return syscall.EADDRNOTAVAIL }

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(phrase string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), phrase)
}

func TestSendsThatKeepFailingAreOneWarning(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		var log logBuffer
		mac := likeXNU{network.From(n.Host("mac").Context(t.Context()))}
		serve(t, mac, plain{Interfaces: []string{"eth0"}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		time.Sleep(time.Minute)
		if got := log.count(`level=WARN msg="mDNS sends keep failing`); got != 1 || log.count("eth0 (IPv4)") != 1 {
			t.Errorf("%d warnings, want one that names the link", got)
		}
	})
}

func TestDoctorNamesSendsThatFail(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		mac := likeXNU{network.From(n.Host("mac").Context(t.Context()))}
		for _, wait := range []time.Duration{1500 * time.Millisecond, 3 * time.Second} {
			report, err := doctor.Examine(mac.Context(t.Context()), discovery.Config{Interfaces: []string{"eth0"}}, wait)
			check(t, err)
			if !hasFinding(report, "eth0 (IPv4)", "does not go out: "+syscall.EADDRNOTAVAIL.Error()) {
				t.Errorf("after %v the findings are %+v", wait, report.Findings)
			}
		}
	})
}

func hasFinding(report doctor.Report, subject, detail string) bool {
	for _, f := range report.Findings {
		if f.Subject == subject && strings.Contains(f.Detail, detail) {
			return true
		}
	}
	return false
}

// A likeWindows host has Winsock's error numbers, and both its clocks run on while it sleeps.
type likeWindows struct {
	network.Stack
	nap *atomic.Int64
}

func (w likeWindows) Context(ctx context.Context) context.Context { return network.With(ctx, w) }

// WallClock holds up its caller for the nap, as sleep holds up every goroutine.
func (w likeWindows) WallClock() time.Time {
	time.Sleep(time.Duration(w.nap.Swap(0)))
	return w.Stack.WallClock()
}

func (w likeWindows) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := w.Stack.Dial(ctx, addr)
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = os.NewSyscallError("connectex", syscall.Errno(10061))
	}
	return conn, err
}

func TestDoctorKnowsARefusalOnWindows(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		n.Host("nas")
		pc := likeWindows{network.From(n.Host("pc").Context(t.Context())), new(atomic.Int64)}
		report, err := doctor.Examine(pc.Context(t.Context()), discovery.Config{Locators: []string{"nas"}}, time.Second)
		check(t, err)
		if !hasFinding(report, "nas:7160", "refuses connections") {
			t.Errorf("the findings are %+v", report.Findings)
		}
	})
}

func TestSleepIsNoticedWhereTheMonotonicClockRunsOn(t *testing.T) {
	inMemory(t, func(t *testing.T, n *memnet.Network) {
		pc := likeWindows{network.From(n.Host("pc").Context(t.Context())), new(atomic.Int64)}
		f := find(t, pc, discovery.Config{})
		f.sees(atOnce, serve(t, n.Host("nas"), plain{}))
		pc.nap.Store(int64(time.Minute))
		time.Sleep(time.Minute)
		// It wakes on another network. Heartbeats would take five seconds to tell.
		n.Partition(n.Host("pc"))
		f.sees(2 * time.Second)
	})
}
