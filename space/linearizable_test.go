package space_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/space"
)

type action struct {
	verb  string
	frame int
}

// queueModel is a space whose takes and reads return the oldest tuple, or 0 for none.
var queueModel = porcupine.Model{
	Init:  func() any { return []int(nil) },
	Equal: func(a, b any) bool { return slices.Equal(a.([]int), b.([]int)) },
	Step: func(state, input, output any) (bool, any) {
		queue, in := state.([]int), input.(action)
		switch {
		case in.verb == "write":
			return true, append(slices.Clone(queue), in.frame)
		case in.verb == "count":
			return output == len(queue), queue
		case len(queue) == 0:
			return output == 0, queue
		case in.verb == "read":
			return output == queue[0], queue
		default:
			return output == queue[0], queue[1:]
		}
	},
}

// recordHistory runs random operations from several hosts, and calls disturb now and then.
func recordHistory(t *testing.T, s *site.Site, disturb func(round int)) (history []porcupine.Operation) {
	var clock, frames atomic.Int64
	var mu sync.Mutex
	var clients sync.WaitGroup
	for id := range 4 {
		jobs, random := jobsOn(s, fmt.Sprint("client", id)), rand.New(rand.NewPCG(uint64(id), 0))
		of(jobs.Count(t.Context())).get(t)
		clients.Go(func() {
			for range 60 {
				time.Sleep(time.Duration(random.IntN(2)) * 100 * time.Millisecond)
				in := action{verb: []string{"write", "write", "take", "take", "take", "read", "count"}[random.IntN(7)]}
				var job Job
				var err error
				called := clock.Add(1)
				switch in.verb {
				case "write":
					in.frame = int(frames.Add(1))
					err = jobs.Write(t.Context(), Job{in.frame})
				case "take":
					job, err = jobs.TryTake(t.Context(), anything)
				case "read":
					job, err = jobs.TryRead(t.Context(), anything)
				default:
					job.Frame, err = jobs.Count(t.Context())
				}
				if err != nil && !errors.Is(err, space.ErrNoMatch) {
					t.Errorf("%s: %v", in.verb, err)
				}
				mu.Lock()
				history = append(history, porcupine.Operation{ClientId: id, Input: in, Call: called, Output: job.Frame, Return: clock.Add(1)})
				mu.Unlock()
			}
		})
	}
	for round := range 12 {
		time.Sleep(200 * time.Millisecond)
		disturb(round)
	}
	clients.Wait()
	return history
}

func TestHistoriesAreLinearizable(t *testing.T) {
	var history []porcupine.Operation
	onSite(t, func(t *testing.T, s *site.Site) {
		hub := s.Server("hub", site.OnDisk)
		history = recordHistory(t, s, func(round int) {
			client := s.Host(fmt.Sprint("client", round%4))
			s.Block(s.Host("hub"), client)
			time.Sleep(100 * time.Millisecond)
			if round%5 == 4 {
				s.Kill("hub", hub)
				hub = s.Server("hub", site.OnDisk)
			}
			client.CutConnections()
			s.Heal()
		})
	})
	if !porcupine.CheckOperations(queueModel, history) {
		t.Fatalf("not linearizable: %v", history)
	}

	i := slices.IndexFunc(history, func(op porcupine.Operation) bool { return op.Input.(action).verb == "take" && op.Output != 0 })
	twin := history[i]
	twin.ClientId = 4
	if porcupine.CheckOperations(queueModel, append(history, twin)) {
		t.Error("the checker accepts two takes of one tuple")
	}
}
