package daemon_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
)

// A lan has servers on hosts a, b and c, each with a client beside it.
type lan struct {
	*site.Site
	servers map[string]*server.Server
	a, b, c *bus.Client
}

func onLAN(t *testing.T, test func(*testing.T, *lan), changes ...func(*server.Config)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lan{Site: site.New(t), servers: map[string]*server.Server{}}
		var config server.Config
		for _, change := range changes {
			change(&config)
		}
		for _, host := range []string{"a", "b", "c"} {
			l.servers[host] = l.Server(host, changes...)
		}
		attach := func(host string) *bus.Client {
			return bustest.Attach(l.Site, host, host, djinn.KeyFile(config.Security.KeyFile))
		}
		l.a, l.b, l.c = attach("a"), attach("b"), attach("c")
		time.Sleep(2 * time.Second)
		test(t, l)
	})
}

func smallJournal(config *server.Config) { config.Bus.KeepBytes = 2 << 20 }

func isBusMulticast(p memnet.Packet) bool { return p.Multicast() && p.Target.Port() == 7160 }

func expectTransport(t *testing.T, c *bus.Client, peer, want string) {
	t.Helper()
	peers := bustest.Stats(t, c).Peers
	if !slices.ContainsFunc(peers, func(p bus.PeerStats) bool { return p.Name == peer && p.Transport == want }) {
		t.Fatalf("the peers are %+v, want %s by %s", peers, peer, want)
	}
}

// subscribe also gives multicast the time to prove itself.
func subscribe(t *testing.T, c *bus.Client, pattern string, options ...bus.SubscribeOption) *bus.Subscription {
	t.Helper()
	defer time.Sleep(time.Second)
	return bustest.Subscribe(t, c, pattern, options...)
}

func TestMulticastIsRepairedThroughLossRepeatsAndReordering(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		atB, atC := subscribe(t, l.b, "n.>"), subscribe(t, l.c, "n.*")
		l.SetFaults(memnet.Faults{Loss: 0.1, Duplication: 0.05, Delay: time.Millisecond, Jitter: time.Millisecond})
		tap := l.Tap(func(p memnet.Packet) bool { return !p.Stream && p.From.Name() == "a" && p.Target.Port() != 5353 })
		bustest.Publish(t, l.a, "n.small", 1, 20_000)
		bustest.PublishPadded(t, l.a, "n.large", 20_001, 20_001, strings.Repeat("x", bus.MaxMessageSize-100))
		bustest.Expect(t, atB, 1, 20_001)
		bustest.Expect(t, atC, 1, 20_001)
		bustest.ExpectNothing(t, atB)

		expectTransport(t, l.b, "a", "multicast")
		stats, repairs := bustest.Stats(t, l.a), uint64(0)
		for _, p := range tap.Packets() {
			if p.Fragments != 1 {
				t.Fatalf("a datagram of %d bytes exceeds the MTU", len(p.Data))
			}
			if !p.Target.Addr().IsMulticast() {
				repairs++
			}
		}
		if stats.Transmitted != 20_001 || repairs != stats.Repairs || repairs < stats.Multicast/10 || repairs > stats.Multicast/2 {
			t.Errorf("%d unicast datagrams, and %+v", repairs, stats)
		}
	})
}

func TestALostTailIsRepairedOnlyForTheOneWhoAsked(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		atB := subscribe(t, l.b, "n")
		l.Block(l.Host("a"), l.Host("b"))
		tap := l.Tap(func(p memnet.Packet) bool { return !p.Stream && bytes.Contains(p.Data, []byte("the tail")) })
		bustest.PublishPadded(t, l.a, "n", 1, 1, "the tail")
		synctest.Wait()
		l.Heal()
		began := time.Now()
		bustest.Expect(t, atB, 1, 1)
		sent := tap.Packets()
		if len(sent) != 2 || !sent[0].Multicast() || sent[1].Target.Addr() != l.Host("b").Addr() || time.Since(began) > 50*time.Millisecond {
			t.Errorf("after %v the message had been sent as %+v", time.Since(began), sent)
		}
	})
}

func TestOnlyWhatAnotherServerWantsIsSent(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		multicast := l.Tap(isBusMulticast)
		bustest.Publish(t, l.a, "unwanted", 1, 100)
		time.Sleep(time.Minute)
		if n := len(multicast.Packets()); n > 0 {
			t.Errorf("%d multicast packets with no subscriber", n)
		}
		here, there := subscribe(t, l.a, "here"), subscribe(t, l.b, "there")
		for n := 1; n <= 50; n++ {
			bustest.Must(t, errors.Join(l.a.Send("here", bustest.Numbered{N: n}), l.a.Send("there", bustest.Numbered{N: n})))
		}
		bustest.Expect(t, here, 1, 50)
		bustest.Expect(t, there, 1, 50)
		bustest.Must(t, there.Close())
		bustest.Publish(t, l.a, "there", 51, 60)
		if stats := bustest.Stats(t, l.a); stats.Transmitted != 50 {
			t.Errorf("%d messages were transmitted, want 50", stats.Transmitted)
		}
		time.Sleep(time.Second)
		idle := l.Tap(isBusMulticast)
		if time.Sleep(2 * time.Minute); len(idle.Packets()) > 0 {
			t.Errorf("%d multicast packets while idle", len(idle.Packets()))
		}
	})
}

func TestMulticastKeepsToItsRateAndHoldsThePublisherBack(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		atB := subscribe(t, l.b, "n")
		tap, began := l.Tap(isBusMulticast), time.Now()
		bustest.PublishPadded(t, l.a, "n", 1, 3000, strings.Repeat("x", 1000))
		if took := time.Since(began); took < 2*time.Second {
			t.Errorf("the daemon took 3 MB in %v", took)
		}
		bustest.Expect(t, atB, 1, 3000)
		perTenth := map[time.Duration]int{}
		for _, p := range tap.Packets() {
			perTenth[p.At.Sub(began).Truncate(100*time.Millisecond)] += len(p.Data)
		}
		for at, size := range perTenth {
			if size > 110_000 {
				t.Errorf("%d bytes in the tenth of a second from %v", size, at)
			}
		}
	}, func(config *server.Config) { config.Bus.Rate = 1_000_000 })
}

func TestTCPTakesOverFromMulticastAndHandsBack(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		l.SetFaults(memnet.Faults{NoMulticast: true})
		atB := subscribe(t, l.b, "n")
		n := 0
		exchange := func(want string) {
			t.Helper()
			bustest.Publish(t, l.a, "n", n+1, n+500)
			bustest.Expect(t, atB, n+1, n+500)
			n += 500
			time.Sleep(31 * time.Second)
			expectTransport(t, l.b, "a", want)
		}
		exchange("tcp")
		for _, faults := range []memnet.Faults{{NoMulticast: true}, {Loss: 1}} {
			l.SetFaults(memnet.Faults{})
			exchange("multicast")
			exchange("multicast")
			l.SetFaults(faults)
			exchange("tcp")
		}
		bustest.ExpectNothing(t, atB)
	})
}

func TestAGroupSharesWorkAcrossServers(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		var members []*bus.Subscription
		for _, c := range []*bus.Client{l.a, l.b, l.b, l.c} {
			members = append(members, subscribe(t, c, "job.*", bus.Share("workers")))
		}
		auditor := subscribe(t, l.c, "job.>", bus.Share("auditors"))
		l.SetFaults(memnet.Faults{Loss: 0.1})
		bustest.Publish(t, l.a, "job.x", 1, 2000)
		bustest.Expect(t, auditor, 1, 2000)
		var all []int
		for _, member := range members {
			got, lost := bustest.Drain(t, member)
			if all = append(all, got...); len(got) < 350 || lost > 0 || !slices.IsSorted(got) {
				t.Errorf("a member got %d messages and lost %d", len(got), lost)
			}
		}
		if slices.Sort(all); len(all) != 2000 || len(slices.Compact(all)) != 2000 {
			t.Errorf("the members got %d messages in all", len(all))
		}
	})
}

func TestRepliesGoPointToPoint(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		everything := subscribe(t, l.c, ">")
		bustest.Echo(t, l.b, "echo")
		for n := range 5 {
			bustest.Ask(t, l.a, "echo", n)
		}
		bustest.Expect(t, everything, 0, 4)
		bustest.ExpectNothing(t, everything)
		if sent, got := bustest.Stats(t, l.b).Transmitted, bustest.Stats(t, l.c).Received; sent != 0 || got != 5 {
			t.Errorf("%d replies were transmitted to all, and a bystander received %d messages", sent, got)
		}
	})
}

func TestAKeySealsTheMulticast(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "site.key")
	bustest.Must(t, secure.CreateFile(keyFile, []byte(secure.NewKey().Text()+"\n")))
	onLAN(t, func(t *testing.T, l *lan) {
		tap := l.Tap(nil)
		atB := subscribe(t, l.b, "confidential")
		l.SetFaults(memnet.Faults{Loss: 0.1, Duplication: 0.1})
		bustest.PublishPadded(t, l.a, "confidential", 1, 2000, "confidential")
		bustest.Expect(t, atB, 1, 2000)
		expectTransport(t, l.b, "a", "multicast")
		for _, p := range tap.Packets() {
			if bytes.Contains(p.Data, []byte("confidential")) || !p.Stream && p.Fragments != 1 {
				t.Fatalf("a packet is readable or too large: %q", p.Data)
			}
		}
	}, func(config *server.Config) { config.Security.KeyFile = keyFile })
}
