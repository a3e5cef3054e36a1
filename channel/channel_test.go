package channel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// onSite runs a test on a LAN in memory that has a server.
func onSite(t *testing.T, test func(t *testing.T, s *site.Site)) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("server")
		test(t, s)
	})
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func listen(t *testing.T, node *djinn.Node, kind channel.Kind, options ...channel.Option) *channel.Receiver {
	t.Helper()
	in, err := channel.Listen(within(t, time.Minute), node.Client, "orders", kind, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { in.Close() })
	return in
}

func dial(t *testing.T, node *djinn.Node, options ...channel.Option) *channel.Sender {
	t.Helper()
	out, err := channel.Dial(within(t, time.Minute), node.Client, "orders", options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { out.Close() })
	return out
}

// send sends the numbers in [from, to).
func send(t *testing.T, out channel.Link, from, to int) {
	t.Helper()
	for n := from; n < to; n++ {
		if err := out.Send(t.Context(), []byte(strconv.Itoa(n))); err != nil {
			t.Errorf("send %d: %v", n, err)
			return
		}
	}
}

// expect receives the numbers in [from, to).
func expect(t *testing.T, in *channel.Receiver, from, to int) {
	t.Helper()
	ctx := within(t, time.Minute)
	for n := from; n < to; n++ {
		if got, err := in.Receive(ctx); err != nil || string(got) != strconv.Itoa(n) {
			t.Fatalf("received %q, %v; want %d", got, err, n)
		}
	}
}

func expectNothing(t *testing.T, in *channel.Receiver) {
	t.Helper()
	if got, err := in.Receive(within(t, 3*time.Second)); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("received %q, %v; want nothing", got, err)
	}
}

func eachKind(t *testing.T, test func(t *testing.T, s *site.Site, kind channel.Kind)) {
	for _, kind := range []channel.Kind{channel.Reliable, channel.Datagram} {
		t.Run(string(kind), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site.Site) { test(t, s, kind) })
		})
	}
}

func TestEndsStartInAnyOrderAndOutliveTheServer(t *testing.T) {
	for _, kind := range []channel.Kind{channel.Reliable, channel.Datagram} {
		synctest.Test(t, func(t *testing.T) {
			s := site.New(t)
			a, b := s.Node("a"), s.Node("b")
			dialled := make(chan *channel.Sender)
			go func() {
				out, err := channel.Dial(t.Context(), a.Client, "orders")
				if err != nil {
					t.Error(err)
				}
				dialled <- out
			}()
			time.Sleep(20 * time.Second)
			server := s.Server("server")
			in, out := listen(t, b, kind), <-dialled
			defer out.Close()
			if out.Kind() != kind {
				t.Errorf("the sender takes the channel to be %s", out.Kind())
			}
			server.Close()
			time.Sleep(5 * time.Minute)
			send(t, out, 0, 100)
			expect(t, in, 0, 100)
		})
	}
}

func TestSenderFollowsTheReceiver(t *testing.T) {
	for name, move := range map[string]func(*site.Site, *channel.Receiver){
		"closed":   func(_ *site.Site, first *channel.Receiver) { first.Close() },
		"crashed":  func(s *site.Site, _ *channel.Receiver) { s.Host("b").Crash() },
		"replaced": func(*site.Site, *channel.Receiver) {},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, s *site.Site, kind channel.Kind) {
				first := listen(t, s.Node("b"), kind)
				out := dial(t, s.Node("a"))
				send(t, out, 0, 10)
				expect(t, first, 0, 10)
				synctest.Wait()
				move(s, first)
				second := listen(t, s.Node("c"), kind)
				time.Sleep(2 * time.Second) // Well inside the first one's lease.
				send(t, out, 10, 20)
				expect(t, second, 10, 20)
				if _, err := first.Receive(within(t, time.Second)); name == "replaced" && !errors.Is(err, channel.ErrReplaced) {
					t.Errorf("the first receiver got %v", err)
				}
			})
		})
	}
}

func TestSenderFollowsAChangeOfAddress(t *testing.T) {
	eachKind(t, func(t *testing.T, s *site.Site, kind channel.Kind) {
		in, out := listen(t, s.Node("b"), kind), dial(t, s.Node("a"))
		for i, host := range []string{"a", "b"} {
			s.Host(host).Interface("eth0").SetAddrs(fmt.Sprintf("10.1.9.%d/16", i+1))
			time.Sleep(15 * time.Second)
			send(t, out, 0, 10)
			expect(t, in, 0, 10)
		}
	})
}

func TestListingsSayWhoSendsToWhomUntilTheirLeasesEnd(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		listen(t, s.Node("b"), channel.Datagram, channel.Device("oven"))
		dial(t, s.Node("a"), channel.Lease(2*time.Second))
		observer := s.Node("c")
		check := func(want ...string) {
			t.Helper()
			items, err := observer.Lookup(t.Context(), lookup.Type("djinn.channel"))
			var got []string
			for _, item := range items {
				got = append(got, fmt.Sprint(item.Types, item.Attributes))
			}
			if slices.Sort(got); err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q, %v", got, err)
			}
		}
		receiver := `[djinn.channel/receiver] [Channel{"device":"oven","generation":1,"kind":"datagram","name":"orders"}]`
		check(receiver, `[djinn.channel/sender] [Channel{"device":"a","kind":"datagram","name":"orders"}]`)
		s.Host("a").Crash()
		time.Sleep(3 * time.Second)
		check(receiver)
	})
}

func TestLargestMessagePassesAndOneByteMoreIsRefused(t *testing.T) {
	eachKind(t, func(t *testing.T, s *site.Site, kind channel.Kind) {
		in, out := listen(t, s.Node("b"), kind), dial(t, s.Node("a"))
		most := map[channel.Kind]int{channel.Reliable: channel.MaxMessageSize, channel.Datagram: channel.MaxDatagramSize}[kind]
		if err := out.Send(t.Context(), make([]byte, most+1)); !errors.Is(err, remote.ErrLimit) {
			t.Errorf("got %v", err)
		}
		sizes := []int{most, 0, most, most}
		for _, size := range sizes {
			if err := out.Send(t.Context(), make([]byte, size)); err != nil {
				t.Fatal(err)
			}
		}
		for _, size := range sizes {
			if got, err := in.Receive(within(t, time.Second)); err != nil || len(got) != size {
				t.Errorf("got %d bytes, %v; want %d", len(got), err, size)
			}
		}
	})
}

func TestBadUseGetsAClearError(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		node := s.Node("a")
		for name, want := range map[string]error{"": remote.ErrInvalid, "a\nb": remote.ErrInvalid, "\xff": remote.ErrInvalid, strings.Repeat("n", 256): remote.ErrLimit} {
			if _, err := channel.Dial(t.Context(), node.Client, name); !errors.Is(err, want) {
				t.Errorf("name %q: %v", name, err)
			}
		}
		if _, err := channel.Listen(t.Context(), node.Client, "orders", "udp"); !errors.Is(err, remote.ErrInvalid) {
			t.Errorf("unknown kind: %v", err)
		}
		if _, err := channel.Dial(within(t, time.Second), node.Client, "orders"); !errors.Is(err, lookup.ErrNoMatch) {
			t.Errorf("no receiver: %v", err)
		}
		listen(t, node, channel.Reliable)
		out := dial(t, node)
		listen(t, node, channel.Datagram)
		time.Sleep(2 * time.Second)
		if err := out.Send(t.Context(), nil); !errors.Is(err, remote.ErrInvalid) {
			t.Errorf("a successor of another kind: %v", err)
		}
	})
}

func TestClosingTheNodeEndsBothEnds(t *testing.T) {
	eachKind(t, func(t *testing.T, s *site.Site, kind channel.Kind) {
		node := s.Node("a")
		in, out := listen(t, node, kind), dial(t, node)
		node.Close()
		time.Sleep(2 * time.Second)
		_, err := in.Receive(t.Context())
		if sent := out.Send(t.Context(), nil); !errors.Is(err, channel.ErrClosed) || !errors.Is(sent, channel.ErrClosed) {
			t.Errorf("Receive: %v; Send: %v", err, sent)
		}
		if open := s.Host("a").Sockets(); open != 0 {
			t.Errorf("%d sockets are still open", open)
		}
	})
}

func TestChannelsNeedNoServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		kitchen := s.Node("kitchen")
		in, out := listen(t, kitchen, channel.Reliable), dial(t, s.Node("till"))
		send(t, out, 0, 10)
		expect(t, in, 0, 10)

		// The server's journal will bring back a receiver that has been replaced while it was down.
		server := s.Server("server", site.OnDisk)
		time.Sleep(time.Minute)
		s.Kill("server", server)
		s.Kill("kitchen", kitchen)
		in = listen(t, s.Node("kitchen"), channel.Reliable)
		s.Server("server", site.OnDisk)
		time.Sleep(time.Minute)
		send(t, out, 10, 20)
		expect(t, in, 10, 20)
	})
}
