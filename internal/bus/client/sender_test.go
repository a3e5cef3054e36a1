package client

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

const roundTrip = 10 * time.Millisecond

// arrivals is a daemon one roundTrip away, which notes the bytes that arrive at each instant.
type arrivals struct {
	mu    sync.Mutex
	at    []time.Time
	bytes []int
}

func (r *rig) serveFarAway(answer wire.Published) *arrivals {
	a := new(arrivals)
	r.serve("a", remote.Methods{wire.MethodPublish: remote.Func(func(_ context.Context, call wire.Publish) (wire.Published, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if n := len(a.at); n == 0 || !a.at[n-1].Equal(time.Now()) {
			a.at, a.bytes = append(a.at, time.Now()), append(a.bytes, 0)
		}
		for _, p := range call.Parcels {
			a.bytes[len(a.bytes)-1] += len(p.Records)
		}
		return answer, nil
	}).Inline()})
	r.SetLatency(roundTrip / 2)
	return a
}

func (r *rig) sendKilobytes(o *Outbox, n int) {
	record := wire.Record{Subject: "s", Body: codec.Raw(strings.Repeat("x", 1000))}
	for range n {
		must(r.t, o.TryAdd(record))
	}
	must(r.t, o.Flush(r.ctx))
}

func TestTheWindowGrowsToWhatTheDaemonAllows(t *testing.T) {
	for _, c := range []struct {
		name            string
		answer          wire.Published
		largest, rounds int
	}{
		{"a window", wire.Published{Window: 1 << 20}, 1 << 20, 8},
		{"a daemon of the first release", wire.Published{}, callSize, 80},
		{"a pause", wire.Published{Window: 1 << 20, Pause: time.Millisecond}, callSize, 80},
	} {
		t.Run(c.name, func(t *testing.T) {
			onRig(t, func(t *testing.T, r *rig) {
				a := r.serveFarAway(c.answer)
				r.sendKilobytes(r.outbox(nil), 4000)
				a.mu.Lock()
				defer a.mu.Unlock()
				for _, bytes := range a.bytes {
					if bytes > c.largest+wire.ParcelBytes {
						t.Fatalf("%d bytes were in flight", bytes)
					}
				}
				if len(a.bytes) > c.rounds {
					t.Errorf("it took %d round trips: %v", len(a.bytes), a.bytes)
				}
			})
		})
	}
}

func TestAMessageDoesNotWaitForTheAnswerToTheOneBefore(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.serveFarAway(wire.Published{Window: 1 << 20})
		o := r.outbox(nil)
		r.sendKilobytes(o, 1)
		must(t, o.TryAdd(wire.Record{Subject: "s"}))
		time.Sleep(time.Millisecond)
		began := time.Now()
		if r.sendKilobytes(o, 1); time.Since(began) != roundTrip {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestAllThatWasInFlightIsSentAgainInOrder(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		calls := r.servePublish(func(int) (wire.Published, error) { return wire.Published{Window: 1 << 20}, nil })
		o := r.outbox(nil)
		r.sendKilobytes(o, 1)
		r.Block(r.Host("a"), r.Host("client"))
		for n := range 3 {
			must(t, o.TryAdd(wire.Record{Subject: strconv.Itoa(n)}))
			time.Sleep(time.Millisecond)
		}
		expectPublished(t, calls, "1:s", "2:0", "3:1", "4:2")
		r.loseAnswer()
		r.Heal()
		must(t, o.Flush(r.ctx))
		expectPublished(t, calls, "2:0", "3:1", "4:2")
	})
}
