package memnet_test

import (
	"context"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
)

var group = netip.MustParseAddrPort("239.1.2.3:7000")

func eth0(host *memnet.Host) network.Interface { return must(stack(host).Interfaces())[1] }

// count joins the group on the host's eth0, and counts what arrives.
func count(t *testing.T, host *memnet.Host) *atomic.Int64 {
	conn := must(stack(host).ListenGroup(t.Context(), eth0(host), group))
	t.Cleanup(func() { conn.Close() })
	var heard atomic.Int64
	go func() {
		for {
			if _, _, err := conn.ReadFrom(nil); err != nil {
				return
			}
			heard.Add(1)
		}
	}()
	return &heard
}

func multicast(host *memnet.Host, packets, size int) {
	conn := must(stack(host).ListenLink(context.Background(), eth0(host), group))
	defer conn.Close()
	for range packets {
		must(0, conn.WriteTo(make([]byte, size), group))
	}
	synctest.Wait()
}

func TestMulticastStaysOnItsLAN(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := memnet.New()
		a := n.Host("a")
		own, near, far := count(t, a), count(t, n.Host("b")), count(t, n.Host("c", n.LAN("other")))
		tap := n.Tap(memnet.Packet.Multicast)
		multicast(a, 1, 1472)
		n.SetFaults(memnet.Faults{NoMulticast: true})
		multicast(a, 1, 1473)
		if own.Load() != 2 || near.Load() != 1 || far.Load() != 0 {
			t.Errorf("heard %d, %d and %d; want 2, 1 and 0", own.Load(), near.Load(), far.Load())
		}
		if p := tap.Packets(); len(p) != 2 || p[0].Fragments != 1 || p[1].Fragments != 2 || p[0].From != a {
			t.Errorf("tapped %+v", p)
		}
	})
}

func TestFaultsFollowTheSeed(t *testing.T) {
	run := func(seed uint64) (arrived int64) {
		synctest.Test(t, func(t *testing.T) {
			n := memnet.New()
			n.Seed(seed)
			n.SetFaults(memnet.Faults{Loss: 0.5, Duplication: 0.5, Delay: time.Second, Jitter: time.Second})
			heard := count(t, n.Host("b"))
			multicast(n.Host("a"), 1000, 1)
			if heard.Load() != 0 {
				t.Error("a datagram was not delayed")
			}
			time.Sleep(3 * time.Second)
			arrived = heard.Load()
		})
		return arrived
	}
	if first, again, other := run(1), run(1), run(2); first != again || first == other || first < 650 || first > 850 {
		t.Errorf("%d, %d and with another seed %d arrived; want about 750", first, again, other)
	}
}

func TestUnicastAnswerWaitsForResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := memnet.New()
		a, b := n.Host("a"), n.Host("b")
		asker := must(stack(a).ListenLink(t.Context(), eth0(a), group))
		member := must(stack(b).ListenGroup(t.Context(), eth0(b), group))
		must(0, asker.WriteTo(nil, group))
		_, from, _ := member.ReadFrom(nil)
		a.Pause()
		start := time.Now()
		time.AfterFunc(time.Minute, a.Resume)
		must(0, member.WriteTo(nil, from))
		if _, from, _ = asker.ReadFrom(nil); from != netip.AddrPortFrom(b.Addr(), 7000) || time.Since(start) != time.Minute {
			t.Errorf("answer from %s after %s", from, time.Since(start))
		}
		a.StepClock(time.Hour)
		if ahead := stack(a).WallClock().Sub(stack(b).WallClock()); ahead != time.Hour {
			t.Errorf("clock is %s ahead", ahead)
		}
	})
}
