package channel_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/internal/testkit/site"
)

func TestReliableDeliversOnceThroughCutConnections(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		in, out := listen(t, s.Node("b"), channel.Reliable), dial(t, s.Node("a"))
		go send(t, out, 0, 10_000)
		for n := 0; n < 10_000; n += 1000 {
			expect(t, in, n, n+1000)
			s.Host("b").CutConnections()
		}
		if err := out.Flush(within(t, time.Minute)); err != nil {
			t.Error(err)
		}
		expectNothing(t, in)
	})
}

func TestSuccessorGetsExactlyWhatWasNotTaken(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		b := s.Node("b")
		first, out := listen(t, b, channel.Reliable), dial(t, s.Node("a"))
		send(t, out, 0, 1000)
		expect(t, first, 0, 300)
		first.Close()
		b.Close()
		time.Sleep(time.Minute)
		second := listen(t, s.Node("c"), channel.Reliable)
		expect(t, second, 300, 700)
		third := listen(t, s.Node("d"), channel.Reliable)
		expect(t, third, 700, 1000)
		expectNothing(t, third)
	})
}

func TestCrashedReceiverLosesNothing(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		first, out := listen(t, s.Node("b"), channel.Reliable), dial(t, s.Node("a"))
		send(t, out, 0, 1000)
		expect(t, first, 0, 600)
		synctest.Wait()
		s.Host("b").Crash()
		second := listen(t, s.Node("c"), channel.Reliable)
		message, err := second.Receive(within(t, 5*time.Second))
		from, _ := strconv.Atoi(string(message))
		if err != nil || from > 600 || from < 600-256 {
			t.Fatalf("the successor starts at %q, %v", message, err)
		}
		expect(t, second, from+1, 1000)
	})
}

func TestSlowReceiverHoldsUpItsSender(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		in, out := listen(t, s.Node("b"), channel.Reliable), dial(t, s.Node("a"))
		send(t, out, 0, 4096)
		if err := out.Send(within(t, time.Minute), nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Send to a full queue: %v", err)
		}
		expect(t, in, 0, 4095)
		if err := out.Flush(within(t, time.Minute)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Flush with a message not taken: %v", err)
		}
		expect(t, in, 4095, 4096)
		if err := errors.Join(out.Flush(within(t, time.Second)), out.Close()); err != nil {
			t.Error(err)
		}
	})
}

func TestCloseReportsWhatWasNotTaken(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		listen(t, s.Node("b"), channel.Reliable)
		out := dial(t, s.Node("a"))
		send(t, out, 0, 3)
		if err := out.Close(); err == nil || !strings.Contains(err.Error(), "3 messages") {
			t.Errorf("got %v", err)
		}
	})
}

func TestEachSenderKeepsItsOwnOrder(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		in := listen(t, s.Node("b"), channel.Reliable)
		next := []int{0, 1000, 2000}
		for _, from := range next {
			send(t, dial(t, s.Node("a"+strconv.Itoa(from))), from, from+1000)
		}
		for range 3000 {
			message, err := in.Receive(within(t, time.Second))
			n, _ := strconv.Atoi(string(message))
			if err != nil || n != next[n/1000] {
				t.Fatalf("got %q, %v; want one of %v", message, err, next)
			}
			next[n/1000]++
		}
	})
}
