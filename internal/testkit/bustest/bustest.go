// Package bustest publishes and checks numbered messages, for tests of the bus under testing/synctest.
package bustest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/testkit/site"
)

// patience bounds every wait, on the bubble's clock.
const patience = 90 * time.Second

// A Numbered is the fields of a test message.
type Numbered struct {
	N       int
	Padding string `djinn:"padding,omitempty"`
}

// Attach returns a client on host that uses the daemon on the host called server.
func Attach(s *site.Site, host, server string, options ...djinn.Option) *bus.Client {
	return s.Node(host, append(options, djinn.Locator(server))...).Bus()
}

// Context returns a context that ends if the test hangs.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Must fails the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Subscribe subscribes until the client closes.
func Subscribe(t testing.TB, c *bus.Client, pattern string, options ...bus.SubscribeOption) *bus.Subscription {
	t.Helper()
	s, err := c.Subscribe(Context(t), pattern, options...)
	Must(t, err)
	return s
}

// Publish publishes the numbers from first to last, and waits until the daemon has them.
func Publish(t testing.TB, c *bus.Client, subject string, first, last int) {
	t.Helper()
	PublishPadded(t, c, subject, first, last, "")
}

// PublishPadded is Publish with larger messages.
func PublishPadded(t testing.TB, c *bus.Client, subject string, first, last int, padding string) {
	t.Helper()
	ctx := Context(t)
	for n := first; n <= last; n++ {
		Must(t, c.Publish(ctx, subject, Numbered{n, padding}))
	}
	Must(t, c.Flush(ctx))
}

// Expect checks that the numbers from first to last come next.
func Expect(t testing.TB, s *bus.Subscription, first, last int) {
	t.Helper()
	ctx := Context(t)
	for n := first; n <= last; n++ {
		m, err := s.Next(ctx)
		if err != nil {
			t.Fatalf("in place of message %d: %v", n, err)
		}
		if got := Number(t, m); got != n {
			t.Fatalf("got message %d on %s, want %d", got, m.Subject, n)
		}
	}
}

// Number returns a message's number.
func Number(t testing.TB, m bus.Message) int {
	t.Helper()
	var fields Numbered
	Must(t, m.Decode(&fields))
	return fields.N
}

// ExpectLoss checks that this loss is reported next.
func ExpectLoss(t testing.TB, s *bus.Subscription, want bus.LossError) {
	t.Helper()
	m, err := s.Next(Context(t))
	if got, ok := errors.AsType[*bus.LossError](err); !ok || *got != want {
		t.Fatalf("got message %d and %v, want %q", m.Seq, err, &want)
	}
}

// Drain returns the numbers that come until there is silence, and the count of those lost.
func Drain(t testing.TB, s *bus.Subscription) (numbers []int, lost int) {
	t.Helper()
	for {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		m, err := s.Next(ctx)
		cancel()
		if loss, ok := errors.AsType[*bus.LossError](err); ok && !loss.Unknown {
			lost += int(loss.Count)
			continue
		} else if errors.Is(err, context.DeadlineExceeded) {
			return numbers, lost
		}
		Must(t, err)
		numbers = append(numbers, Number(t, m))
	}
}

// ExpectNothing checks that neither a message nor a loss comes.
func ExpectNothing(t testing.TB, s *bus.Subscription) {
	t.Helper()
	if numbers, lost := Drain(t, s); len(numbers)+lost > 0 {
		t.Fatalf("got the messages %v and %d lost, want nothing", numbers, lost)
	}
}

// Stats describes the client's daemon.
func Stats(t testing.TB, c *bus.Client) bus.Stats {
	t.Helper()
	stats, err := c.Stats(Context(t))
	Must(t, err)
	return stats
}

// Echo answers each request on a pattern with its own fields.
func Echo(t testing.TB, c *bus.Client, pattern string) *bus.Listener {
	t.Helper()
	listener, err := c.Listen(Context(t), pattern, func(m bus.Message, err error) {
		if err == nil {
			err = c.SendReply(m, m)
		}
		if err != nil {
			t.Errorf("answering on %s: %v", pattern, err)
		}
	})
	Must(t, err)
	return listener
}

// Ask checks that a request for n is echoed.
func Ask(t testing.TB, c *bus.Client, subject string, n int) {
	t.Helper()
	reply, err := c.Request(Context(t), subject, Numbered{N: n})
	Must(t, err)
	if got := Number(t, reply); got != n {
		t.Fatalf("the reply to %d is %d", n, got)
	}
}
