package lookup_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/peer"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
)

// A hindered host is slow to connect to others, or does not get all its unicast answers.
type hindered struct {
	network.Stack
	dialDelays map[netip.Addr]time.Duration
	drops      func(from netip.Addr) bool

	mu       sync.Mutex
	warnings strings.Builder
}

func (h *hindered) Dial(ctx context.Context, addr string) (net.Conn, error) {
	wake.Within(ctx, h.dialDelays[netip.MustParseAddrPort(addr).Addr()], nil)
	return h.Stack.Dial(ctx, addr)
}

func (h *hindered) ListenLink(ctx context.Context, iface network.Interface, group netip.AddrPort) (network.PacketConn, error) {
	conn, err := h.Stack.ListenLink(ctx, iface, group)
	if err != nil || h.drops == nil {
		return conn, err
	}
	return dropping{conn, h.drops}, nil
}

type dropping struct {
	network.PacketConn
	drops func(from netip.Addr) bool
}

func (d dropping) ReadFrom(buf []byte) (int, netip.AddrPort, error) {
	for {
		if n, from, err := d.PacketConn.ReadFrom(buf); err != nil || !d.drops(from.Addr()) {
			return n, from, err
		}
	}
}

func (h *hindered) Write(line []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.warnings.Write(line)
}

// wantWarning takes "" for none.
func (h *hindered) wantWarning(t *testing.T, part string) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if got := h.warnings.String(); !strings.Contains(got, part) || part == "" && got != "" {
		t.Errorf("logged %q, want %q", got, part)
	}
	h.warnings.Reset()
}

func (h *hindered) join(t *testing.T, s *site.Site) *djinn.Node {
	ctx := s.Context("desk")
	h.Stack = network.From(ctx)
	logger := slog.New(slog.NewTextHandler(h, &slog.HandlerOptions{Level: slog.LevelWarn}))
	node, err := djinn.Join(network.With(ctx, h), djinn.IgnoreEnvironment(), djinn.State(s.State("desk")), djinn.Logger(logger))
	check(t, err)
	t.Cleanup(func() { node.Close() })
	return node
}

// slowPrinters starts the peers p0, p1 and so on, and a node that takes that long to connect to each.
func slowPrinters(t *testing.T, s *site.Site, delays ...time.Duration) (*djinn.Node, *hindered) {
	h := &hindered{dialDelays: map[netip.Addr]time.Duration{}}
	for i, delay := range delays {
		name := fmt.Sprint("p", i)
		register(t, s.Node(name), printer(name))
		h.dialDelays[s.Host(name).Addr()] = delay
	}
	pass(time.Minute)
	return h.join(t, s), h
}

func TestALookupWaitsForThePeersThatItHasHeard(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		desk, h := slowPrinters(t, s, 0, 1500*time.Millisecond)
		wantNames(t, find(t, desk, printers), "p0", "p1")
		h.wantWarning(t, "")
	})
}

func TestALookupThatIsCutShortFails(t *testing.T) {
	const ms = time.Millisecond
	onSite(t, func(t *testing.T, s *site.Site) {
		desk, _ := slowPrinters(t, s, 0, 400*ms, 800*ms, 1200*ms, 1600*ms, 2100*ms, 2400*ms)
		items, err := desk.Lookup(t.Context(), printers)
		wantError(t, err, lookup.ErrNoRegistrar, "time ran out with 2 of the peers", "--timeout")
		wantNames(t, items)
	})
}

func TestASilentPeerIsNamed(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		desk, h := slowPrinters(t, s, 0, time.Hour)
		wantNames(t, find(t, desk, printers), "p0")
		h.wantWarning(t, `the peer \"p1 `)

		w := watch(t, desk, printers)
		pass(time.Second)
		w.want("added p0", "synced")
		h.wantWarning(t, `the peer \"p1 `)

		ctx, cancel := context.WithTimeout(desk.Context(t.Context()), time.Second)
		defer cancel()
		if peers, err := peer.List(ctx, desk.Finder()); len(peers) != 1 || err == nil || !strings.Contains(err.Error(), `"p1 `) {
			t.Errorf("listing gave %v, %v", peers, err)
		}
	})
}

func TestASilentPeerHidesNoMatchFromACallerWithADeadline(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		desk, h := slowPrinters(t, s, 0, time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		items, err := desk.Lookup(ctx, printers)
		check(t, err)
		wantNames(t, items, "p0")
		h.wantWarning(t, `the peer \"p1 `)
	})
}

func TestAWatchNamesASilentPeerThatComesLater(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		desk, h := slowPrinters(t, s, 0)
		h.dialDelays[s.Host("slow").Addr()], h.dialDelays[s.Host("silent").Addr()] = 300*time.Millisecond, time.Hour
		w := watch(t, desk, printers)
		pass(time.Minute)
		register(t, s.Node("slow"), printer("slow"))
		pass(time.Minute)
		h.wantWarning(t, "")

		register(t, s.Node("silent"), printer("silent"))
		pass(5 * time.Second)
		h.wantWarning(t, `the peer \"silent `)
		register(t, s.Node("quick"), printer("quick"))
		pass(time.Minute)
		h.wantWarning(t, "")
		w.want("added p0", "synced", "added slow", "added quick")
	})
}

func TestASilentPeerIsNotTakenForNoMatch(t *testing.T) {
	for name, first := range map[string]time.Duration{"beside one that answers": 0, "with none that answers": time.Hour} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) {
				desk, _ := slowPrinters(t, s, first, time.Hour)
				_, err := desk.Lookup(t.Context(), printers.Where("name=p1"))
				wantError(t, err, lookup.ErrNoRegistrar, "heard but did not answer")

				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_, err = desk.Await(ctx, printers.Where("name=p1"), 1)
				wantError(t, err, lookup.ErrNoRegistrar, "heard but did not answer")
			})
		})
	}
}

func TestAPeerThatIsOnlyRememberedIsNotMissed(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		desk, h := slowPrinters(t, s, 0, time.Hour)
		watch(t, desk, printers) // It keeps both in the node's mDNS cache.
		pass(20 * time.Second)
		h.wantWarning(t, "p1")
		s.Host("p1").Unplug()
		if took := timed(func() { wantNames(t, find(t, desk, printers), "p0") }); took > time.Second {
			t.Errorf("that took %v", took)
		}
		h.wantWarning(t, "")
	})
}

func TestPeersWhoseAnswersAreLostAreAskedAgain(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		toLose := map[netip.Addr]int{}
		for i := range 4 {
			name := fmt.Sprint("p", i)
			register(t, s.Node(name), printer(name))
			toLose[s.Host(name).Addr()] = i
		}
		pass(time.Minute)
		h := &hindered{drops: func(from netip.Addr) bool {
			if _, ok := toLose[from]; ok {
				toLose[from]--
			}
			return toLose[from] >= 0
		}}
		wantNames(t, find(t, h.join(t, s), printers), "p0", "p1", "p2", "p3")
	})
}

func TestPeersAreFoundFromBehindAFirewall(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		register(t, s.Node("a"), printer("a"))
		pass(time.Minute)
		h := &hindered{drops: func(netip.Addr) bool { return true }}
		if took := timed(func() { wantNames(t, find(t, h.join(t, s), printers), "a") }); took > 600*time.Millisecond {
			t.Errorf("that took %v", took)
		}
	})
}

func TestALookupMakesNoPeerMulticast(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		const size = 24
		sensors(t, s, 0, size)
		pass(10 * time.Second)
		desk := s.Node("desk", djinn.Interfaces("eth0"))
		tap := s.Tap(func(p memnet.Packet) bool { return p.Multicast() && aboutPeers(p) })
		// The second lasts long enough to repeat its question, and the last begins as the first answers grow old.
		for _, c := range []struct {
			where string
			want  int
			pause time.Duration
		}{{"name!=none", size, 0}, {"name=none", 0, 9 * time.Second}, {"name!=none", size, 15 * time.Second}} {
			if items := find(t, desk, lookup.Type("sensor").Where(c.where)); len(items) != c.want {
				t.Errorf("%s: found %d", c.where, len(items))
			}
			pass(c.pause)
		}
		packets := tap.Packets()
		for _, p := range packets {
			if p.From.Name() != "desk" {
				t.Fatalf("%s answered by multicast", p.From.Name())
			}
		}
		if len(packets) < 3 || len(packets) > 9 {
			t.Errorf("three lookups asked %d times", len(packets))
		}
	})
}
