package join

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
)

const roundTrip = 10 * time.Millisecond

func TestEachCallerWaitsForOneRoundTrip(t *testing.T) {
	joinedWithLatency(t, roundTrip/2, func(t *testing.T, j *Joiner, _, _ *registrar) {
		var callers sync.WaitGroup
		defer callers.Wait()
		for i := range 64 {
			time.Sleep(roundTrip / 50)
			callers.Go(func() {
				item, began := named("desk"), time.Now()
				item.ID = uuid.UUID{2, byte(i)}
				held := must(j.Add(Config{Record: catalog.Record{Item: item}, Owner: statedir.Ephemeral(), Term: time.Minute}))
				err := held.Flush(t.Context())
				item.Name = "floor"
				err = errors.Join(err, held.Set(item), held.Flush(t.Context()))
				if held.Withdraw(); err != nil || time.Since(began) != 3*roundTrip {
					t.Errorf("to register, change and withdraw took %v: %v", time.Since(began), err)
				}
			})
		}
	})
}

func TestStatesInFlightArriveInOrder(t *testing.T) {
	joinedWithLatency(t, roundTrip/2, func(t *testing.T, j *Joiner, a, _ *registrar) {
		held, random := add(j, 0), rand.New(rand.NewPCG(1, 0))
		const changes = 200
		for n := range changes {
			want(t, "change", held.Set(named(fmt.Sprint(n))), nil)
			time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
		}
		want(t, "flush", held.Flush(t.Context()), nil)
		stamps, _, _ := a.seen()
		if len(stamps) < changes/2 || !slices.IsSortedFunc(stamps, catalog.Stamp.Compare) || stamps[len(stamps)-1].Version != changes {
			t.Errorf("got the stamps %v", stamps)
		}
	})
}

func TestAnItemThatEndsInFlightIsCancelledBeforeItsSuccessorIsSent(t *testing.T) {
	joinedWithLatency(t, roundTrip/2, func(t *testing.T, j *Joiner, a, _ *registrar) {
		first := add(j, 0)
		time.Sleep(time.Millisecond)
		first.Drop()
		second := add(j, 0)
		time.Sleep(3 * roundTrip / 2)
		stamps, _, ended := a.seen()
		if want(t, "the first lease", ended, leasing.ErrCancelled); len(stamps) != 1 {
			t.Fatalf("before the cancellation was confirmed, it got the stamps %v", stamps)
		}
		want(t, "the successor", second.Flush(t.Context()), nil)
		if stamps, _, _ = a.seen(); len(stamps) != 2 {
			t.Errorf("got the stamps %v", stamps)
		}
	})
}
