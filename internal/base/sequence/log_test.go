package sequence

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/testkit/property"
)

func TestLogAgreesWithAList(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		limits := Limits{Count: rapid.IntRange(1, 20).Draw(t, "count"), Bytes: rapid.IntRange(1, 100).Draw(t, "bytes")}
		last := rapid.Uint64Range(0, 10).Draw(t, "start")
		log := New[uint64](limits, last)
		var kept []uint64 // each value is its own number
		size := func(number uint64) int { return int(number % 7) }
		bytes := func() (sum int) {
			for _, number := range kept {
				sum += size(number)
			}
			return sum
		}
		above := func(floor uint64) []uint64 {
			return slices.DeleteFunc(slices.Clone(kept), func(n uint64) bool { return n <= floor })
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				for range rapid.IntRange(1, 10).Draw(t, "values") {
					last++
					log.Append(last, size(last))
					for kept = append(kept, last); len(kept) > 1 && (len(kept) > limits.Count || bytes() > limits.Bytes); {
						kept = kept[1:]
					}
				}
			},
			"trim": func(t *rapid.T) {
				through := rapid.Uint64Range(0, last).Draw(t, "through")
				log.Trim(through)
				kept = above(through)
			},
			"read": func(t *rapid.T) {
				after := rapid.Uint64Range(0, last).Draw(t, "after")
				want := above(after)
				missed := last - after - uint64(len(want))
				want = want[:min(len(want), 4)]
				got := log.Read(after, make([]uint64, 4))
				if !slices.Equal(got.Values, want) || got.Missed != missed ||
					got.Last != after+missed+uint64(len(want)) || (got.More != nil) != (after == last) {
					t.Fatalf("got %+v, want %v after %d missed", got, want, missed)
				}
			},
		})
	})
}

func TestAwaitEndsWithAValueOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := New[string](Limits{Count: 1, Bytes: 1}, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		time.AfterFunc(time.Second, func() { log.Append("a", 1) })
		if got, err := log.Await(ctx, 0, make([]string, 2)); !slices.Equal(got.Values, []string{"a"}) {
			t.Errorf("got %+v, %v", got, err)
		}
		if _, err := log.Await(ctx, 1, make([]string, 2)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTrimGivesBackTheRoomOfABurst(t *testing.T) {
	log := New[int](Limits{Count: 1 << 16, Bytes: 1}, 0)
	for n := range 50_000 {
		log.Append(n+1, 0)
	}
	log.Trim(49_997)
	if got := log.Read(49_997, make([]int, 8)).Values; len(log.ring) > 8 || !slices.Equal(got, []int{49_998, 49_999, 50_000}) {
		t.Errorf("%d slots hold %v", len(log.ring), got)
	}
}
