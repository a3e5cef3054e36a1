// Package endtoend tests the store's client through whole servers. Inside package
// client, these tests would have Go compile all that imports it a second time.
package endtoend

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

var (
	anything = []tuple.Template{{}}
	count    = wire.Op{Kind: wire.Count, Space: "s", Templates: anything}
	take     = wire.Op{Kind: wire.Take, Space: "s", Templates: anything, Wait: wire.Block}
	write    = wire.Op{Kind: wire.Write, Space: "s", Tuples: []tuple.Tuple{tuple.Must("Job", nil)}}
	flush    = wire.Op{Kind: wire.Flush}
	// patientWrite waits out any outage.
	patientWrite = wire.Op{Kind: wire.Write, Space: "s", Tuples: write.Tuples, Wait: wire.Block}
)

// A rig has a store on the host "hub", the client under test on "user", and a witness elsewhere.
type rig struct {
	*site.Site
	t             *testing.T
	hub           *server.Server
	user, witness *client.Client
}

func run(t *testing.T, test func(*testing.T, *rig), changes ...func(*server.Config)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Site: site.New(t), t: t}
		r.hub = r.Server("hub", changes...)
		r.user, r.witness = r.connect("user"), r.connect("witness")
		test(t, r)
	})
}

func (r *rig) connect(host string) *client.Client {
	pool := client.NewPool(r.Context(host), r.Node(host).Client)
	r.t.Cleanup(func() { pool.Close() })
	c := pool.Client("")
	r.do(c, flush)
	return c
}

func (r *rig) do(c *client.Client, op wire.Op) {
	r.t.Helper()
	if _, err := c.Do(r.t.Context(), op); err != nil {
		r.t.Fatal(err)
	}
}

// start runs op for the user, as far as it gets without time passing.
func (r *rig) start(ctx context.Context, op wire.Op) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := r.user.Do(ctx, op)
		done <- err
	}()
	synctest.Wait()
	return done
}

func (r *rig) wantTuples(want uint64) {
	r.t.Helper()
	if reply, err := r.witness.Query(r.t.Context(), count); err != nil || reply.Number != want {
		r.t.Fatalf("the space holds %d tuples (%v), want %d", reply.Number, err, want)
	}
}

// loseAnswers lets the user's requests through, and nothing back.
func (r *rig) loseAnswers() { r.Block(r.Host("hub"), r.Host("user")) }

// disconnect breaks the user's connections, and keeps it from making others for a while.
func (r *rig) disconnect(d time.Duration) {
	r.Partition(r.Host("user"))
	r.Cut(r.Host("hub"), r.Host("user"))
	time.Sleep(d)
	r.Heal()
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func TestABatchWhoseAnswerIsLostRunsOnce(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.loseAnswers()
		first := r.start(t.Context(), write)
		second := r.start(t.Context(), write) // It follows in a batch of its own.
		time.Sleep(100 * time.Millisecond)
		r.wantTuples(2)
		r.disconnect(time.Second)
		wantError(t, errors.Join(<-first, <-second), nil)
		r.wantTuples(2)
	})
}

func TestABatchIsRepeatedAsItWasThroughARestart(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.loseAnswers()
		first, second := r.start(t.Context(), patientWrite), r.start(t.Context(), patientWrite)
		time.Sleep(100 * time.Millisecond)
		r.wantTuples(2)
		r.Cut(r.Host("hub"), r.Host("user")) // or the answer would arrive after all
		r.Kill("hub", r.hub)
		r.Heal()
		time.Sleep(time.Minute) // Attempts fail meanwhile, but the session does not age.
		r.Host("hub").Restart()
		r.Server("hub", site.OnDisk)
		wantError(t, errors.Join(<-first, <-second), nil)
		r.wantTuples(2)
	}, site.OnDisk)
}

func TestAWriteIsNotRepeatedInANewSession(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.loseAnswers()
		done := r.start(t.Context(), patientWrite)
		time.Sleep(100 * time.Millisecond)
		r.disconnect(2 * wire.SessionTerm)
		wantError(t, <-done, remote.ErrOutcomeUnknown)
		r.wantTuples(1)
	})
}

func TestATakeWaitsOnInANewSession(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		done := r.start(t.Context(), take)
		time.Sleep(100 * time.Millisecond)
		r.disconnect(2 * wire.SessionTerm)
		r.do(r.witness, write)
		wantError(t, <-done, nil)
		time.Sleep(2 * wire.SessionTerm) // Without a receipt, the tuple would be back by now.
		r.wantTuples(0)
	})
}

func TestATakeThatIsGivenUpIsReturned(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.do(r.witness, write)
		r.loseAnswers()
		ctx, cancel := context.WithCancel(t.Context())
		done := r.start(ctx, take)
		time.Sleep(100 * time.Millisecond)
		r.wantTuples(0)
		cancel()
		wantError(t, <-done, context.Canceled)
		r.Heal()
		wantError(t, r.user.Settle(t.Context()), nil)
		r.wantTuples(1)
	})
}

func TestAFeedMarksTheGapOfALostSession(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		op := wire.Op{Kind: wire.Subscribe, Space: "s", Templates: anything, Level: wire.Written}
		feed, err := client.Subscribe(t.Context(), []*client.Client{r.user}, op)
		wantError(t, err, nil)
		defer feed.Close(remote.ErrClosed)
		r.disconnect(2 * wire.SessionTerm)
		_, at, err := feed.Next(t.Context(), 0)
		wantError(t, err, events.ErrMissed)
		r.do(r.witness, write)
		if event, _, err := feed.Next(t.Context(), at); err != nil || event.Type() != "Job" {
			t.Errorf("after the gap came %v, %v", event, err)
		}
	})
}

func TestAHoldLastsUntilThePoolCloses(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		lock := wire.Op{Kind: wire.Lock, Name: "l"}
		_, err := r.user.Hold(t.Context(), lock)
		wantError(t, err, nil)
		time.Sleep(time.Minute)
		_, err = r.witness.Hold(t.Context(), lock)
		wantError(t, err, wire.ErrLocked)
		wantError(t, r.user.Pool().Close(), nil)
		_, err = r.witness.Hold(t.Context(), lock)
		wantError(t, err, nil)
		wantError(t, <-r.start(t.Context(), flush), remote.ErrClosed)
	})
}

func TestLargeOperationsAreSplitOverBatchesOrRefused(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		large := write
		large.Tuples = []tuple.Tuple{tuple.Must("Job", tuple.Fields{"text": strings.Repeat("x", 900_000)})}
		r.Host("hub").Pause()
		var calls []<-chan error
		for range 8 {
			calls = append(calls, r.start(t.Context(), large))
		}
		r.Host("hub").Resume()
		for _, done := range calls {
			wantError(t, <-done, nil)
		}
		large.Tuples = slices.Repeat(large.Tuples, 4)
		wantError(t, <-r.start(t.Context(), large), fault.ErrLimit)
		r.wantTuples(8)
	})
}

func TestALeaderThatIsCutOffAnswersOnlyLaggingQueries(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for _, host := range []string{"b", "c"} {
			r.Server(host, site.OnDisk, func(c *server.Config) { c.Store.Join = true })
		}
		time.Sleep(3 * time.Second)
		r.do(r.user, write)
		r.Partition(r.Host("hub"), r.Host("user"))
		_, err := r.user.Query(t.Context(), count)
		wantError(t, err, client.ErrNoStore)

		r.do(r.witness, write) // at the new leader
		r.wantTuples(2)
		if reply, err := r.user.QueryNearest(t.Context(), count); err != nil || reply.Number != 1 {
			t.Errorf("the nearest member counts %d tuples (%v), want the 1 that it has", reply.Number, err)
		}
	}, site.OnDisk)
}
