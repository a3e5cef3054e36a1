package endtoend

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

func writeNumber(space string, n int64) wire.Op {
	return wire.Op{Kind: wire.Write, Space: space, Tuples: []tuple.Tuple{tuple.Must("Job", tuple.Fields{"n": n})}, Wait: wire.Block}
}

func numbersOf(tuples []tuple.Tuple) (numbers []int64) {
	for _, t := range tuples {
		v, _ := t.Get("n")
		n, _ := v.Int()
		numbers = append(numbers, n)
	}
	return numbers
}

func TestOperationsRunOnceAndInOrderThroughDropsRepeatsAndReordering(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { workThroughFaults(t, seed) }) })
	}
}

func workThroughFaults(t *testing.T, seed uint64) {
	const steps, upgradeAt = 300, 40
	s := site.New(t)
	s.Server("hub")
	store, random := newFlakyStore(t, s, seed, 2+2*int(seed)), rand.New(rand.NewPCG(seed, 1))
	pool := client.NewPool(s.Context("user"), s.Node("user").Client)
	defer pool.Close()
	c := pool.Client("flaky")
	do := func(op wire.Op) {
		if _, err := c.Do(t.Context(), op); err != nil {
			t.Error(err)
		}
	}
	do(flush)
	s.SetLatency(2 * time.Millisecond)

	var (
		calls               sync.WaitGroup
		mu                  sync.Mutex
		logged, written     []int64
		delivered, setAside []int64
	)
	// takeSome sets the odd numbers aside if asked to.
	takeSome := func(patience time.Duration, picky bool) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		op := take
		op.Max = 2
		var kept, aside []int64
		asideErr, err := c.TakeFitting(ctx, &op, func(tuples []tuple.Tuple) (misfits client.Misfits) {
			for i, n := range numbersOf(tuples) {
				if picky && n%2 == 1 {
					aside, misfits.Places = append(aside, n), append(misfits.Places, i)
				} else {
					kept = append(kept, n)
				}
			}
			return misfits
		})
		if asideErr != nil || err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Error(asideErr, err)
		}
		mu.Lock()
		defer mu.Unlock()
		delivered, setAside = append(delivered, kept...), append(setAside, aside...)
	}
	for n := range int64(steps) {
		if n == upgradeAt {
			store.moveTo(wire.Version2)
		}
		switch patience := time.Duration(1<<random.IntN(11)) * time.Millisecond; random.IntN(3) {
		case 0:
			logged = append(logged, n)
			calls.Go(func() { do(writeNumber("log", n)) })
		case 1:
			written = append(written, n)
			calls.Go(func() { do(writeNumber("s", n)) })
		default:
			calls.Go(func() { takeSome(patience, n > upgradeAt) })
		}
		if random.IntN(100) == 0 {
			s.Cut(s.Host("user"), s.Host("flaky"))
		}
		time.Sleep(time.Duration(1+random.IntN(1<<random.IntN(14))) * time.Microsecond)
	}
	calls.Wait()
	wantError(t, c.Settle(t.Context()), nil)
	store.late.Wait()

	if got := store.contents("log"); !slices.Equal(got, logged) {
		t.Errorf("the writes ran as\n%v, and were made as\n%v", got, logged)
	}
	sorted := func(lists ...[]int64) []int64 { return slices.Sorted(slices.Values(slices.Concat(lists...))) }
	if got := sorted(delivered, setAside, store.contents("s")); !slices.Equal(got, written) {
		t.Errorf("the tuples that were taken or are left are\n%v, and those written\n%v", got, written)
	}
	if got, want := sorted(store.contents("s"+wire.FailedSuffix)), sorted(setAside); !slices.Equal(got, want) {
		t.Errorf("%v were set aside, want %v", got, want)
	}
	if len(store.sessions) != 1 || store.mostAhead[wire.Version1] != 0 || store.mostAhead[wire.Version2] == 0 {
		t.Errorf("there were %d sessions, whose batches went ahead by %v at each version", len(store.sessions), store.mostAhead)
	}
}

func TestACallDoesNotWaitForTheAnswerToAnother(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const roundTrip = 10 * time.Millisecond
		r.SetLatency(roundTrip / 2)
		var calls sync.WaitGroup
		for range 100 {
			calls.Go(func() {
				start := time.Now()
				if _, err := r.user.Do(t.Context(), write); err != nil || time.Since(start) != roundTrip {
					t.Errorf("a write took %v (%v), want one round trip", time.Since(start), err)
				}
			})
			time.Sleep(roundTrip / 20)
		}
		calls.Wait()
		r.wantTuples(100)
	})
}

func TestWhatIsInFlightIsBounded(t *testing.T) {
	large := write
	large.Tuples = []tuple.Tuple{tuple.Must("Job", tuple.Fields{"text": strings.Repeat("x", wire.MaxBatchSize/4)})}
	for _, limit := range []struct {
		op       wire.Op
		inFlight int
	}{{write, wire.MaxWindow}, {large, 4}} {
		run(t, func(t *testing.T, r *rig) {
			r.loseAnswers()
			var calls []<-chan error
			for range limit.inFlight + 3 {
				calls = append(calls, r.start(t.Context(), limit.op))
			}
			r.wantTuples(uint64(limit.inFlight))
			r.disconnect(time.Second)
			for _, done := range calls {
				wantError(t, <-done, nil)
			}
			r.wantTuples(uint64(len(calls)))
		})
	}
}

func TestBatchesInFlightKeepTheirOrderThroughAFailover(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for _, host := range []string{"b", "c"} {
			r.Server(host, site.OnDisk, func(c *server.Config) { c.Store.Join = true })
		}
		time.Sleep(3 * time.Second)
		r.do(r.user, flush)
		r.SetLatency(2 * time.Millisecond)
		var calls []<-chan error
		var want []int64
		for n := range int64(40) {
			if n == 25 {
				r.Kill("hub", r.hub)
			}
			calls, want = append(calls, r.start(t.Context(), writeNumber("s", n))), append(want, n)
			time.Sleep(500 * time.Microsecond)
		}
		for _, done := range calls {
			wantError(t, <-done, nil)
		}
		page, err := r.witness.Query(t.Context(), wire.Op{Kind: wire.Scan, Space: "s", Templates: anything, Max: 100})
		if got := numbersOf(page.Tuples); err != nil || !slices.Equal(got, want) {
			t.Errorf("the space holds %v (%v)", got, err)
		}
	}, site.OnDisk)
}
