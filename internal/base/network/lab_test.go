//go:build lab

package network_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabAGroupSocketHearsItsOwnInterfaceAlone(t *testing.T) {
	t.Parallel()
	for _, system := range []string{"linux", "darwin"} {
		t.Run(system, func(t *testing.T) { testGroupSocket(t, system) })
	}
}

func testGroupSocket(t *testing.T, system string) {
	t.Parallel()
	l := lab.New(t)
	router := l.Host("router", l.LAN("lan"), l.LAN("other"))
	near, far := l.Host("near"), l.Host("far", l.LAN("other"))
	for _, group := range []string{"224.0.0.251:5353", "239.1.2.3:7000", "[ff02::fb]:5353", "[ff15::1]:7000"} {
		group := netip.MustParseAddrPort(group)
		join := func(host *lab.Host, name string) network.PacketConn {
			stack := host.StackLike(system)
			var selected []network.Interface
			proc.Eventually(t, "a link-local address", func() bool {
				selected = network.Select(must(stack.Interfaces()), []string{name})
				return len(selected[0].Addrs) == 2
			})
			conn := must(stack.ListenGroup(t.Context(), selected[0], group))
			timeout := time.AfterFunc(proc.Patience, func() { conn.Close() })
			t.Cleanup(func() { timeout.Stop(); conn.Close() })
			return conn
		}
		expect := func(conn network.PacketConn, want string) {
			buf := make([]byte, 16)
			if n, _, err := conn.ReadFrom(buf); string(buf[:max(n, 0)]) != want {
				t.Fatalf("%s: read %q, %v; want %q", group, buf, err, want)
			}
		}
		lan0, lan1 := join(router, "lan0"), join(router, "lan1")
		must(0, join(far, "lan0").WriteTo([]byte("far"), group))
		expect(lan1, "far")
		neighbour := join(near, "lan0")
		if group.Addr().Is4() {
			must(0, neighbour.WriteTo([]byte("unicast"), netip.AddrPortFrom(router.Addr(), group.Port())))
		}
		must(0, neighbour.WriteTo([]byte("near"), group))
		expect(lan0, "near")
		must(0, lan1.WriteTo([]byte("own"), group))
		expect(lan1, "own")
	}
}

func TestLabLinksFollowTheKernel(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("a")
	links := must(network.Watch(host.Context(t.Context()), []string{"lan0"}))
	defer links.Close()
	has := func(addr string) func() bool {
		return func() bool {
			ifaces, _ := links.Current()
			return slices.Contains(network.Addrs(ifaces), netip.MustParseAddr(addr))
		}
	}
	host.IP("addr add 10.9.0.1 peer 10.9.0.2 dev lan0")
	proc.Eventually(t, "the near end of a point-to-point address", has("10.9.0.1"))
	host.Unplug()
	proc.Eventually(t, "the link to go", func() bool { return !has("10.9.0.1")() })
}
