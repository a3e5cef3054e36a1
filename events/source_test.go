package events_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/remote"
)

var sourceID = uuid.MustParse("11111111-2222-3333-4444-555555555555")

// A sourceRig is a service on one host, and a target that redials it from another.
type sourceRig struct {
	*testing.T
	lan    *memnet.Network
	server *remote.Server
	pool   *remote.Pool
}

func runWithSource(t *testing.T, test func(r *sourceRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &sourceRig{T: t, lan: memnet.New()}
		ctx := r.lan.Host("source").Context(t.Context())
		r.server, r.pool = remote.NewServer(ctx, remote.ServerConfig{}), remote.NewPool(r.lan.Host("listener").Context(t.Context()))
		t.Cleanup(func() { r.ok(errors.Join(r.pool.Close(), r.server.Close())) })
		listener, err := network.From(ctx).Listen(ctx, ":1")
		r.ok(err)
		r.server.Serve(listener)
		test(r)
	})
}

func (r *sourceRig) Try(ctx context.Context, attempt func(remote.Route) error) error {
	conn, err := r.pool.Connect(ctx, "source:1")
	if err != nil {
		return err
	}
	return attempt(conn.Service(sourceID.String()))
}

func (r *sourceRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// start offers a new source in place of any earlier one, as a restart does.
func (r *sourceRig) start(options ...events.SourceOption) *events.Source[string] {
	source := events.NewSource[string]("News", options...)
	r.Cleanup(func() { source.Close() })
	r.server.Handle(sourceID.String(), source.Methods())
	return source
}

func (r *sourceRig) emit(source *events.Source[string], values string) {
	for value := range strings.FieldsSeq(values) {
		r.ok(source.Emit(value))
	}
}

func (r *sourceRig) subscribe(options ...events.Option) *events.Subscription[string] {
	r.Helper()
	sub, err := events.Subscribe[string](r.Context(), r, "News", options...)
	r.ok(err)
	r.Cleanup(func() { sub.Close() })
	return sub
}

// expect reads for a minute, and compares each event's number and value.
func (r *sourceRig) expect(sub *events.Subscription[string], want ...string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	var got []string
	for event, err := range sub.Events(ctx) {
		switch {
		case errors.Is(err, events.ErrMissed):
			got = append(got, fmt.Sprint(event.Seq, " missed"))
		case err == nil:
			got = append(got, fmt.Sprint(event.Seq, " ", event.Value))
		case ctx.Err() == nil:
			got = append(got, err.Error())
		}
	}
	if !slices.Equal(got, want) {
		r.Fatalf("got %q, want %q", got, want)
	}
}

func TestEventCarriesSourceIDNumberAndHandback(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source := r.start()
		r.emit(source, "early")
		sub, other := r.subscribe(events.Handback([]byte{0, 255})), r.subscribe()
		cursor := sub.Cursor()
		r.emit(source, "a b")
		for event, err := range sub.Events(r.Context()) {
			if err != nil || event.Source != sourceID || event.ID != cursor.ID || event.Seq != cursor.Seq+1 ||
				string(event.Handback) != "\x00\xff" || event.Value != "a" {
				r.Fatalf("got %+v, %v after %+v", event, err, cursor)
			}
			break
		}
		r.expect(sub, "2 b")
		r.expect(other, "1 a", "2 b")
	})
}

func TestShortOutageLosesAndRepeatsNothing(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source, sub := r.start(), r.subscribe(events.Lease(30*time.Second))
		r.emit(source, "a")
		go func() {
			time.Sleep(time.Second)
			r.lan.Partition(r.lan.Host("listener"))
			r.emit(source, "b c")
			time.Sleep(15 * time.Second)
			r.lan.Heal()
		}()
		r.expect(sub, "1 a", "2 b", "3 c")
	})
}

func TestOutagePastTheLeaseIsAGap(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source, sub := r.start(), r.subscribe()
		r.lan.Partition(r.lan.Host("listener"))
		r.emit(source, "lost")
		r.expect(sub)
		r.lan.Heal()
		r.expect(sub, "1 missed")
		r.emit(source, "a")
		r.expect(sub, "2 a")
	})
}

func TestNumbersRiseAcrossARestart(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source, sub := r.start(), r.subscribe()
		id := sub.Cursor().ID
		r.emit(source, "a b")
		r.expect(sub, "1 a", "2 b")
		source.Close()
		r.expect(sub)
		source = r.start()
		r.expect(sub, "3 missed")
		r.emit(source, "c")
		r.expect(sub, "4 c")
		if sub.Cursor().ID != id {
			r.Error("the event ID changed")
		}
	})
}

func TestSlowSubscriberIsToldWhatItMissed(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source, sub := r.start(events.Backlog(2)), r.subscribe()
		r.emit(source, "a b c d e")
		r.expect(sub, "3 missed", "4 d", "5 e")
	})
}

func TestResumeCarriesOnFromACursor(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source, sub := r.start(), r.subscribe()
		r.emit(source, "a")
		r.expect(sub, "1 a")
		sub.Detach()
		r.emit(source, "b")
		cursor := sub.Cursor()
		r.expect(r.subscribe(events.Resume(cursor)), "2 b")
		cursor.Seq = 9
		r.expect(r.subscribe(events.Resume(cursor)), "the cursor is at event 9, but the last one sent was 2")
	})
}

func TestNothingIsYieldedAfterClose(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source, sub := r.start(), r.subscribe()
		r.emit(source, "a b c")
		var errs []error
		for _, err := range sub.Events(r.Context()) {
			errs = append(errs, err)
			sub.Close()
		}
		if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], remote.ErrClosed) {
			r.Errorf("got %v", errs)
		}
	})
}

func TestSubscribersAreCappedAndLeased(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		r.start(events.MaxSubscribers(1))
		r.ok(r.subscribe().Close())
		r.subscribe().Detach()
		if _, err := events.Subscribe[string](r.Context(), r, "News"); !errors.Is(err, remote.ErrLimit) {
			r.Fatalf("got %v", err)
		}
		time.Sleep(11 * time.Second)
		r.subscribe()
	})
}

type sized struct {
	Size  int
	local bool
}

func (s *sized) Admit(ctx context.Context) error {
	if s.local = remote.PeerFrom(ctx).Local; s.Size == 0 {
		return remote.ErrInvalid
	}
	return nil
}

func TestFiltersAndEventsThatCannotBeSent(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source := events.NewFilteredSource[sized, string]("News")
		defer source.Close()
		r.server.Handle(sourceID.String(), source.Methods())
		if _, err := events.Subscribe[string](r.Context(), r, "News"); !errors.Is(err, remote.ErrInvalid) {
			r.Fatalf("a bad filter gave %v", err)
		}
		small := r.subscribe(events.Filter(sized{Size: 2, local: true}))
		huge := r.subscribe(events.Filter(sized{Size: 2 << 20}))
		err := source.EmitEach(func(f sized) (string, bool) { return strings.Repeat("x", f.Size), !f.local })
		if !errors.Is(err, remote.ErrLimit) {
			r.Errorf("a huge event gave %v", err)
		}
		r.ok(source.Emit("big", func(f sized) bool { return f.Size > 2 }))
		r.expect(small, "1 xx")
		r.expect(huge, "1 missed", "2 big")
	})
}

func TestSourceNameStreamsBareValues(t *testing.T) {
	runWithSource(t, func(r *sourceRig) {
		source := r.start()
		time.AfterFunc(time.Second, func() { r.emit(source, "a") })
		time.AfterFunc(2*time.Second, func() { source.Close() })
		var got []string
		for value, err := range remote.Stream[string](r.Context(), r, "News", nil) {
			got = append(got, fmt.Sprint(value, " ", err))
		}
		if want := []string{"a <nil>", " the event source was closed"}; !slices.Equal(got, want) {
			r.Errorf("got %q", got)
		}
	})
}
