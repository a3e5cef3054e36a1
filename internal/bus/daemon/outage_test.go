package daemon_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/server"
)

func TestASubscriberThatReturnsWithinTheWindowMissesNothing(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		s := subscribe(t, l.Node("desk").Bus(), "n")
		bustest.Publish(t, l.a, "n", 1, 100)
		bustest.Expect(t, s, 1, 50)
		l.Partition(l.Host("desk"))
		bustest.Publish(t, l.a, "n", 101, 200)
		time.Sleep(45 * time.Second)
		bustest.Publish(t, l.a, "n", 201, 300)
		l.Heal()
		bustest.Expect(t, s, 51, 300)
		bustest.ExpectNothing(t, s)
	})
}

func TestASubscriberThatReturnsLaterIsToldAndGetsWhatIsLeft(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		s := subscribe(t, bustest.Attach(l.Site, "desk", "b"), "n")
		l.Partition(l.Host("desk"))
		bustest.Publish(t, l.a, "n", 1, 100)
		time.Sleep(100 * time.Second)
		if left := bustest.Stats(t, l.b).Subscriptions; len(left) > 0 {
			t.Errorf("the daemon still holds %+v", left)
		}
		bustest.Publish(t, l.a, "n", 101, 200)
		l.Heal()
		bustest.ExpectLoss(t, s, bus.LossError{Unknown: true})
		bustest.Expect(t, s, 101, 200)
	})
}

func TestCutConnectionsNeitherLoseNorRepeat(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		publisher := bustest.Attach(l.Site, "sensor", "a")
		s := subscribe(t, bustest.Attach(l.Site, "desk", "b"), "n")
		bustest.Must(t, publisher.Flush(t.Context()))
		for round, cut := range [][2]string{{"a", "sensor"}, {"a", "b"}, {"b", "desk"}, {"a", "sensor"}} {
			from, to := l.Host(cut[0]), l.Host(cut[1])
			l.Block(from, to) // so that the cut takes answers and messages with it
			for n := range 100 {
				bustest.Must(t, publisher.Send("n", bustest.Numbered{N: 100*round + n}))
			}
			time.Sleep(time.Second)
			l.Cut(from, to)
			l.Heal()
			bustest.Expect(t, s, 100*round, 100*round+99)
		}
		bustest.ExpectNothing(t, s)
		if published := bustest.Stats(t, l.a).Published; published != 400 {
			t.Errorf("the daemon accepted %d messages, want 400", published)
		}
	})
}

func TestASlowSubscriberIsToldHowManyItLostAndHarmsNobody(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		slow, fast := subscribe(t, l.b, "n"), subscribe(t, l.b, "n")
		for first := 1; first < 8000; first += 1000 {
			bustest.PublishPadded(t, l.a, "n", first, first+999, strings.Repeat("x", 1000))
			bustest.Expect(t, fast, first, first+999)
		}
		got, lost := bustest.Drain(t, slow)
		if len(got)+lost != 8000 || len(got) > 3500 || got[len(got)-1] != 8000 {
			t.Errorf("it got %d messages and was told of %d lost", len(got), lost)
		}
		if stats := bustest.Stats(t, l.b); stats.Lost != uint64(lost) {
			t.Errorf("the daemon counts %d lost, want %d", stats.Lost, lost)
		}
	}, smallJournal)
}

func TestAShortPartitionOfServersLosesNothing(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		before := subscribe(t, l.b, "n.old")
		l.Partition(l.Host("a"))
		bustest.Publish(t, l.a, "n.old", 1, 100)
		bustest.Publish(t, l.a, "n.new", 1, 100)
		time.Sleep(20 * time.Second)
		during := subscribe(t, l.b, "n.new")
		bustest.Publish(t, l.a, "n.new", 101, 200)
		bustest.Publish(t, l.a, "n.old", 101, 200)
		time.Sleep(20 * time.Second)
		l.Heal()
		bustest.Expect(t, before, 1, 200)
		bustest.Expect(t, during, 101, 200)
		bustest.ExpectNothing(t, before)
	})
}

func TestWhatOverflowsDuringAPartitionIsCounted(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		s := subscribe(t, l.b, "n")
		l.Partition(l.Host("a"))
		time.Sleep(10 * time.Second)
		bustest.PublishPadded(t, l.a, "n", 1, 5000, strings.Repeat("x", 1000))
		l.Heal()
		time.Sleep(20 * time.Second)
		if got, lost := bustest.Drain(t, s); len(got)+lost != 5000 || lost == 0 || got[0] != lost+1 {
			t.Errorf("it got %d messages and was told of %d lost", len(got), lost)
		}
	}, smallJournal)
}

func TestASubscriptionMadeDuringAPartitionIsToldOfWhatOverflowed(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		before := subscribe(t, l.b, "other")
		l.Partition(l.Host("a"))
		time.Sleep(10 * time.Second)
		during := subscribe(t, l.b, "n")
		bustest.PublishPadded(t, l.a, "n", 1, 5000, strings.Repeat("x", 1000))
		time.Sleep(time.Second)
		after := subscribe(t, l.b, "n")
		l.Heal()
		bustest.ExpectLoss(t, during, bus.LossError{Unknown: true})
		if got, _ := bustest.Drain(t, during); len(got) == 0 || got[0]+len(got) != 5001 {
			t.Errorf("it got %d messages, which are not the last", len(got))
		}
		bustest.ExpectNothing(t, before)
		if _, lost := bustest.Drain(t, after); lost > 0 {
			t.Errorf("a later subscription was told of %d lost", lost)
		}
	}, smallJournal)
}

func TestAGroupIsToldOfWhatWasPublishedBeforeItWasKnown(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		known := subscribe(t, l.a, "n", bus.Share("known"))
		l.Partition(l.Host("a"))
		time.Sleep(10 * time.Second)
		stranger, colleague := subscribe(t, l.b, "n", bus.Share("new")), subscribe(t, l.b, "n", bus.Share("known"))
		bustest.Publish(t, l.a, "n", 1, 100)
		l.Heal()
		bustest.ExpectLoss(t, stranger, bus.LossError{Count: 100})
		bustest.Expect(t, known, 1, 100)
		bustest.ExpectNothing(t, colleague)
	})
}

func TestALongPartitionOfServersIsReportedAsItLastsAndAsItEnds(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		s := subscribe(t, l.b, "n")
		l.Partition(l.Host("a"))
		bustest.Publish(t, l.a, "n", 1, 100)
		time.Sleep(2 * time.Minute)
		bustest.ExpectLoss(t, s, bus.LossError{Unknown: true})
		l.Heal()
		bustest.Publish(t, l.a, "n", 101, 200)
		bustest.ExpectLoss(t, s, bus.LossError{Unknown: true})
		bustest.Expect(t, s, 101, 200)
	})
}

func TestASubscriberOutlivesItsServer(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		node := l.Node("b") // It finds all three, and chooses the one beside it.
		time.Sleep(time.Second)
		s := subscribe(t, node.Bus(), "n")
		if held := bustest.Stats(t, l.b).Subscriptions; len(held) != 1 {
			t.Fatalf("the local daemon holds %+v", held)
		}
		bustest.Publish(t, l.a, "n", 1, 100)
		bustest.Expect(t, s, 1, 100)
		bustest.Must(t, l.servers["b"].Close())
		bustest.Publish(t, l.a, "n", 101, 200)
		bustest.ExpectLoss(t, s, bus.LossError{Unknown: true})
		bustest.Publish(t, l.a, "n", 201, 300)
		bustest.Expect(t, s, 101, 300)
		bustest.ExpectNothing(t, s)
	})
}

func TestAStoppingServerHandsOverItsLastMessages(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		s := subscribe(t, l.b, "n")
		l.SetFaults(memnet.Faults{Loss: 0.5})
		bustest.Publish(t, l.a, "n", 1, 5000)
		bustest.Must(t, l.servers["a"].Close())
		bustest.Expect(t, s, 1, 5000)
		time.Sleep(2 * time.Minute)
		bustest.ExpectNothing(t, s)
		if peers := bustest.Stats(t, l.b).Peers; len(peers) != 1 {
			t.Errorf("the peers are %+v", peers)
		}
	})
}

func TestANewServersFirstMessagesReachOlderSubscribers(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		s := subscribe(t, l.b, "n")
		bustest.Publish(t, l.Server("d").Node().Bus(), "n", 1, 100)
		bustest.Expect(t, s, 1, 100)
	})
}

func TestARequestFailsAtOnceWhenItsResponderHasDied(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		responder := bustest.Attach(l.Site, "robot", "b")
		bustest.Echo(t, responder, "echo")
		bustest.Ask(t, l.a, "echo", 1)
		l.Kill("robot", responder)
		time.Sleep(time.Millisecond)
		if _, err := l.a.Request(bustest.Context(t), "echo", nil); !errors.Is(err, bus.ErrNoListeners) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSubscriptionsAreLimited(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		first := bustest.Subscribe(t, l.a, "n")
		if _, err := l.a.Subscribe(t.Context(), "m"); err == nil || !strings.Contains(err.Error(), "bus subscriptions limit") {
			t.Errorf("got %v", err)
		}
		bustest.Must(t, first.Close())
		bustest.Subscribe(t, l.a, "m")
	}, func(config *server.Config) { config.Bus.Subscriptions = 1 })
}
