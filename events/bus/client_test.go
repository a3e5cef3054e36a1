package bus_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/testkit/bustest"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// withServer runs a test with a server on the host "hub", and clients on the hosts "a" and "b".
func withServer(t *testing.T, test func(t *testing.T, s *site.Site, a, b *bus.Client)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		test(t, s, s.Node("a").Bus(), s.Node("b").Bus())
	})
}

func value(v any) tuple.Value {
	converted, _ := tuple.ValueOf(v)
	return converted
}

func TestFieldsCanBeGivenInManyForms(t *testing.T) {
	withServer(t, func(t *testing.T, _ *site.Site, a, b *bus.Client) {
		s := bustest.Subscribe(t, b, "m")
		const usual = `{"c":21.0,"room":"<hall>"}`
		for i, c := range []struct {
			fields any
			want   string
		}{
			{struct {
				Room string
				C    float64
			}{"<hall>", 21}, usual},
			{map[string]any{"room": "<hall>", "c": 21.0, "gone": nil}, usual},
			{tuple.Must("Reading", tuple.Fields{"room": "<hall>", "c": 21.0}), usual},
			{json.RawMessage(` {"room":"<hall>", "c":21.0}`), usual},
			{nil, `{}`},
			{[]bus.Field{{Name: "z", ID: 1, Value: value(1)}, {ID: 7, Value: value([]byte{1})}, {Value: value(true)}}, `{"z":1,"#7":{"$bytes":"AQ=="},"@2":true}`},
		} {
			bustest.Must(t, a.Send("m", c.fields))
			m, err := s.Next(bustest.Context(t))
			bustest.Must(t, err)
			want := fmt.Sprintf(`{"subject":"m","source":"%s","seq":%d,"fields":%s}`, a.Source(), i+1, c.want)
			if got, err := m.MarshalJSON(); string(got) != want {
				t.Errorf("got %s, %v; want %s", got, err, want)
			}
		}
	})
}

func TestFieldsDescribeThemselves(t *testing.T) {
	withServer(t, func(t *testing.T, _ *site.Site, a, b *bus.Client) {
		bustest.Echo(t, b, "echo")
		m, err := a.Request(bustest.Context(t), "echo", []bus.Field{{Name: "samples", ID: 9, Value: value([]int{1, 2, 3})}, {Value: value("hi")}})
		bustest.Must(t, err)
		fields, err := m.Fields()
		bustest.Must(t, err)
		var got string
		for _, f := range fields {
			got += fmt.Sprintln(f.Name, f.ID, f.Type(), f.Size(), f.Count(), f.Value)
		}
		if want := "samples 9 list 4 3 [1,2,3]\n 0 text 3 1 hi\n"; got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
		byName, _ := m.Get("samples")
		byID, _ := m.GetID(9)
		if _, found := m.Get(""); found || byName != fields[0].Value || byID != byName {
			t.Errorf("by name %v, by ID %v, and by no name %v", byName, byID, found)
		}
	})
}

func TestBadMessagesAreRefusedWithTheReason(t *testing.T) {
	withServer(t, func(t *testing.T, _ *site.Site, a, b *bus.Client) {
		_, foreignInbox := a.Subscribe(t.Context(), b.NewInbox())
		_, badPattern := a.Subscribe(t.Context(), "a.>.b")
		for want, err := range map[string]error{
			"empty label":          a.Send("a..b", nil),
			"reply: bad subject":   a.Send("a", nil, bus.ReplyTo("*")),
			"no reply subject":     a.SendReply(bus.Message{Subject: "a"}, nil),
			"a struct, a map":      a.Send("a", 21.5),
			"c: text":              a.Send("a", map[string]string{"c": "\xff"}),
			"message size limit":   a.Send("a", map[string]string{"s": strings.Repeat("x", bus.MaxMessageSize)}),
			"fields have the ID 3": a.Send("a", []bus.Field{{ID: 3}, {Name: "x", ID: 3}}),
			`are called "x"`:       a.Send("a", []bus.Field{{Name: "x"}, {Name: "x"}}),
			"not an inbox of this": foreignInbox,
			"last label":           badPattern,
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestSendReportsAFullBufferAndPublishWaitsForRoom(t *testing.T) {
	withServer(t, func(t *testing.T, s *site.Site, a, b *bus.Client) {
		messages := bustest.Subscribe(t, b, "n")
		s.Partition(s.Host("a"))
		padding, n := strings.Repeat("x", 100_000), 0
		var err error
		for ; err == nil && n < 1000; n++ {
			err = a.Send("n", bustest.Numbered{N: n, Padding: padding})
		}
		if !errors.Is(err, bus.ErrFull) || !errors.Is(err, remote.ErrLimit) {
			t.Fatalf("after %d messages: %v", n, err)
		}
		began := time.Now()
		time.AfterFunc(10*time.Second, s.Heal)
		bustest.Must(t, a.Publish(bustest.Context(t), "n", bustest.Numbered{N: n - 1}))
		if waited := time.Since(began); waited < 10*time.Second {
			t.Errorf("Publish waited only %v", waited)
		}
		bustest.Expect(t, messages, 0, n-1)
	})
}

func TestRequestsFindTheirOwnRepliesOrFailAtOnce(t *testing.T) {
	withServer(t, func(t *testing.T, _ *site.Site, a, b *bus.Client) {
		listener := bustest.Echo(t, b, "echo")
		var callers sync.WaitGroup
		for n := range 100 {
			callers.Go(func() { bustest.Ask(t, a, "echo", n) })
		}
		callers.Wait()

		bustest.Must(t, listener.Close())
		began := time.Now()
		if _, err := a.Request(bustest.Context(t), "echo", nil); !errors.Is(err, bus.ErrNoListeners) || time.Since(began) > 0 {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		bustest.Subscribe(t, b, "echo")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := a.Request(ctx, "echo", nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a listener that never answers: %v", err)
		}
	})
}

func TestAnInboxCollectsEveryAnswer(t *testing.T) {
	withServer(t, func(t *testing.T, _ *site.Site, a, b *bus.Client) {
		bustest.Echo(t, a, "census")
		bustest.Echo(t, b, "census")
		inbox := a.NewInbox()
		answers := bustest.Subscribe(t, a, inbox)
		bustest.Must(t, a.Send("census", bustest.Numbered{N: 7}, bus.ReplyTo(inbox)))
		if got, _ := bustest.Drain(t, answers); fmt.Sprint(got) != "[7 7]" {
			t.Errorf("got %v", got)
		}
	})
}

func TestClientsWaitForAServerAndRideOutItsRestart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		a, b := s.Node("a").Bus(), s.Node("b").Bus()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := b.Subscribe(ctx, "n"); !errors.Is(err, discovery.ErrNoRegistrar) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with no server: %v", err)
		}
		hub := s.Server("hub")
		messages := bustest.Subscribe(t, b, "n")
		bustest.Publish(t, a, "n", 1, 10)
		bustest.Expect(t, messages, 1, 10)

		s.Kill("hub", hub)
		s.Block(s.Host("b"), s.Host("hub")) // so that the publisher is back first
		bustest.Must(t, a.Send("n", bustest.Numbered{N: 11}))
		s.Server("hub")
		bustest.Must(t, a.Flush(bustest.Context(t)))
		s.Heal()
		bustest.ExpectLoss(t, messages, bus.LossError{Unknown: true})
		bustest.Expect(t, messages, 11, 11)
	})
}

func TestCloseSendsWhatIsBufferedAndEndsSubscriptions(t *testing.T) {
	withServer(t, func(t *testing.T, s *site.Site, a, b *bus.Client) {
		own, other := bustest.Subscribe(t, a, "unused"), bustest.Subscribe(t, b, "n")
		bustest.Must(t, errors.Join(a.Send("n", bustest.Numbered{N: 1}), a.Close(), a.Close()))
		bustest.Expect(t, other, 1, 1)
		_, err := own.Next(t.Context())
		if sendErr := a.Send("n", nil); !errors.Is(err, remote.ErrClosed) || !errors.Is(sendErr, remote.ErrClosed) {
			t.Errorf("after Close, Next gives %v and Send %v", err, sendErr)
		}
		stats := bustest.Stats(t, b)
		if len(stats.Subscriptions) != 1 || len(stats.Subjects) != 1 || stats.Subjects[0].Messages != 1 || stats.Delivered != 1 {
			t.Errorf("the daemon has %+v", stats)
		}
		s.Partition(s.Host("b"))
		if err := errors.Join(b.Send("n", nil), b.Close()); err == nil {
			t.Error("Close did not report the message that it could not send")
		}
	})
}

func TestAQueueGroupDispatchesByPriorityAndEqualsTakeTurns(t *testing.T) {
	withServer(t, func(t *testing.T, _ *site.Site, a, b *bus.Client) {
		var order string
		queues := []*bus.Queue{bus.NewQueue(1), bus.NewQueue(1), bus.NewQueue(5), bus.NewQueue(9)}
		var last *bus.Listener
		for i, name := range []string{"x", "y", "urgent", "closed"} {
			var err error
			last, err = b.ListenOn(t.Context(), queues[i], name, func(m bus.Message, _ error) {
				order += fmt.Sprint(m.Subject, bustest.Number(t, m), " ")
			})
			bustest.Must(t, err)
			bustest.Publish(t, a, name, 1, 2)
		}
		synctest.Wait()
		bustest.Must(t, last.Close())
		group := bus.NewQueueGroup(queues...)
		for group.Poll() {
		}
		time.AfterFunc(time.Second, func() { _ = a.Send("y", bustest.Numbered{N: 3}) })
		bustest.Must(t, group.Dispatch(bustest.Context(t)))
		if want := "urgent1 urgent2 x1 y1 x2 y2 y3 "; order != want {
			t.Errorf("got %s, want %s", order, want)
		}
	})
}

func TestATransactionIsPublishedWholeOrNotAtAll(t *testing.T) {
	withServer(t, func(t *testing.T, s *site.Site, a, b *bus.Client) {
		ctx, messages := t.Context(), bustest.Subscribe(t, b, "n")
		begin := func(first, last int) *bus.Transaction {
			tx := a.Begin()
			for n := first; n <= last; n++ {
				bustest.Must(t, tx.Publish(ctx, "n", bustest.Numbered{N: n}))
			}
			return tx
		}
		tx := begin(2, 100)
		bustest.ExpectNothing(t, messages)
		bustest.Must(t, errors.Join(a.Send("n", bustest.Numbered{N: 1}), tx.Commit(ctx), a.Send("n", bustest.Numbered{N: 101})))
		bustest.Expect(t, messages, 1, 101)

		for name, spoil := range map[string]func(*bus.Transaction){
			"Abort":             func(tx *bus.Transaction) { tx.Abort(ctx) },
			"a bad message":     func(tx *bus.Transaction) { _ = tx.Publish(ctx, "a..b", nil) },
			"a lost connection": func(*bus.Transaction) { s.Host("a").CutConnections(); synctest.Wait() },
		} {
			tx := begin(1, 3)
			spoil(tx)
			if err := tx.Commit(ctx); !errors.Is(err, bus.ErrAborted) {
				t.Errorf("after %s: %v", name, err)
			}
		}
		bustest.ExpectNothing(t, messages)

		tx = begin(1, 3)
		s.Block(s.Host("hub"), s.Host("a")) // The commit arrives, but its answer is lost.
		time.AfterFunc(10*time.Second, func() { s.Host("a").CutConnections(); s.Heal() })
		bustest.Must(t, tx.Commit(ctx))
		bustest.Expect(t, messages, 1, 3)
		bustest.ExpectNothing(t, messages)
	})
}
