package daemon_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/server"
)

var kilobyte = strings.Repeat("x", 1000)

func TestDelayDoesNotCapTheRate(t *testing.T) {
	for _, at := range []string{"a", "b"} {
		t.Run("subscriber at "+at, func(t *testing.T) {
			onLAN(t, func(t *testing.T, l *lan) {
				publisher, s := bustest.Attach(l.Site, "sensor", "a"), subscribe(t, bustest.Attach(l.Site, "desk", at), "n")
				bustest.Publish(t, publisher, "n", 0, 0)
				l.SetLatency(5 * time.Millisecond)
				began := time.Now()
				var publishing sync.WaitGroup
				defer publishing.Wait()
				publishing.Go(func() { bustest.PublishPadded(t, publisher, "n", 1, 16_000, kilobyte) })
				bustest.Expect(t, s, 0, 16_000)
				// A stream's first window alone would take 31 round trips, and a call at a time 330.
				if trips := time.Since(began) / (10 * time.Millisecond); trips > 16 {
					t.Errorf("16 MB took %d round trips", trips)
				}
			}, func(config *server.Config) {
				config.Bus.NoMulticast = true
				config.Bus.KeepBytes = 64 << 20 // The window is a part of this, whose default follows the machine's memory.
			})
		})
	}
}

func TestAKeptMessageOutlastsItsFrame(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		type note struct{ Text string }
		text := func(n int) string {
			return strings.Repeat(string(rune('a'+n%26)), []int{10, 300, 300, 2000, 30_000}[n%5])
		}
		publisher, s := bustest.Attach(l.Site, "sensor", "a"), subscribe(t, bustest.Attach(l.Site, "desk", "a"), "n")
		var kept []bus.Message
		for burst := range 30 { // The first has one large message, which is most of its frame.
			for n := range 1 + burst {
				if err := publisher.Publish(t.Context(), "n", note{text(4 + len(kept) + n)}); err != nil {
					t.Fatal(err)
				}
			}
			for range 1 + burst {
				m, err := s.Next(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				kept = append(kept, m)
			}
		}
		for n, m := range kept {
			var got note
			if err := m.Decode(&got); err != nil || got.Text != text(4+n) || m.Subject != "n" {
				t.Fatalf("message %d on %q has become %.20q, %v", n, m.Subject, got.Text, err)
			}
		}
	})
}

func TestPublishersWithWindowsDoNotOutrunTheMulticast(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		s := subscribe(t, l.b, "n")
		l.SetLatency(5 * time.Millisecond)
		var publishing sync.WaitGroup
		defer publishing.Wait()
		const publishers, each = 4, 1500
		for i := range publishers {
			c := bustest.Attach(l.Site, fmt.Sprint("sensor", i), "a")
			publishing.Go(func() { bustest.PublishPadded(t, c, "n", 1, each, kilobyte) })
		}
		expectEachInOrder(t, s, publishers, each)
		expectTransport(t, l.b, "a", "multicast")
	}, smallJournal, func(config *server.Config) { config.Bus.Rate = 2 << 20 })
}

// expectEachInOrder checks that the numbers from 1 to each come from every publisher, and nothing else.
func expectEachInOrder(t *testing.T, s *bus.Subscription, publishers, each int) {
	t.Helper()
	ctx, last := bustest.Context(t), map[[16]byte]int{}
	for range publishers * each {
		m, err := s.Next(ctx)
		bustest.Must(t, err)
		if last[m.Source]++; bustest.Number(t, m) != last[m.Source] {
			t.Fatalf("got message %d of a source, want %d", bustest.Number(t, m), last[m.Source])
		}
	}
	bustest.ExpectNothing(t, s)
}

func TestWindowsNeitherLoseNorRepeatThroughRandomCuts(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onLAN(t, func(t *testing.T, l *lan) {
				const publishers, bursts, burst = 3, 30, 100
				near, far := subscribe(t, bustest.Attach(l.Site, "desk", "a"), "n"), subscribe(t, bustest.Attach(l.Site, "wall", "b"), "n")
				links := [][2]string{{"a", "b"}, {"a", "desk"}, {"b", "wall"}}
				var clients []*bus.Client
				for i := range publishers {
					host := fmt.Sprint("sensor", i)
					clients, links = append(clients, bustest.Attach(l.Site, host, "a")), append(links, [2]string{"a", host})
				}
				l.SetLatency(3 * time.Millisecond)
				random := rand.New(rand.NewPCG(seed, 0))
				for first := 1; first <= bursts*burst; first += burst {
					for _, c := range clients {
						for n := range burst {
							bustest.Must(t, c.Send("n", bustest.Numbered{N: first + n, Padding: kilobyte[:random.IntN(600)]}))
						}
					}
					time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond) // Calls or answers are on their way.
					if link := links[random.IntN(len(links))]; random.IntN(2) == 0 {
						l.Cut(l.Host(link[0]), l.Host(link[1]))
						time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
					}
				}
				expectEachInOrder(t, near, publishers, bursts*burst)
				expectEachInOrder(t, far, publishers, bursts*burst)
				if published := bustest.Stats(t, l.a).Published; published != publishers*bursts*burst {
					t.Errorf("the daemon accepted %d messages", published)
				}
			})
		})
	}
}
