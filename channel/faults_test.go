package channel_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/remote"
)

type linkFunc func(message []byte) error

func (f linkFunc) Send(_ context.Context, message []byte) error { return f(message) }

const faultyCount = 5000

// through sends the numbers up to faultyCount, one each millisecond, and
// returns those that come out and the longest that any took.
func through(t *testing.T, faults channel.Faults) (out []int, slowest time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		link, err := channel.NewFaulty(linkFunc(func(message []byte) error {
			n, err := strconv.Atoi(string(message))
			out = append(out, n)
			slowest = max(slowest, time.Since(start)-time.Duration(n)*time.Millisecond)
			return err
		}), faults)
		if err != nil {
			t.Fatal(err)
		}
		defer link.Close()
		var buffer []byte
		for n := range int64(faultyCount) {
			buffer = strconv.AppendInt(buffer[:0], n, 10)
			if err := link.Send(t.Context(), buffer); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Second)
	})
	return out, slowest
}

func TestLossAndDuplicationHaveTheirRatesAndKeepOrder(t *testing.T) {
	out, _ := through(t, channel.Faults{Seed: 1, Loss: 0.3, Duplication: 0.2})
	distinct := float64(len(slices.Compact(slices.Clone(out))))
	loss, duplication := 1-distinct/faultyCount, float64(len(out))/distinct-1
	if math.Abs(loss-0.3) > 0.02 || math.Abs(duplication-0.2) > 0.02 || !slices.IsSorted(out) {
		t.Errorf("loss %.3f, duplication %.3f, in order: %v", loss, duplication, slices.IsSorted(out))
	}
}

func TestDelayIsBoundedAndKeepsOrder(t *testing.T) {
	out, slowest := through(t, channel.Faults{Delay: 50 * time.Millisecond})
	if len(out) != faultyCount || !slices.IsSorted(out) || slowest < 45*time.Millisecond || slowest > 50*time.Millisecond {
		t.Errorf("%d arrived, in order: %v, slowest %v", len(out), slices.IsSorted(out), slowest)
	}
}

func TestReorderingLosesNothing(t *testing.T) {
	out, _ := through(t, channel.Faults{Reordering: 0.5})
	distinct := slices.Compact(slices.Sorted(slices.Values(out)))
	if len(out) != faultyCount || len(distinct) != faultyCount || slices.IsSorted(out) {
		t.Errorf("%d arrived, %d distinct, in order: %v", len(out), len(distinct), slices.IsSorted(out))
	}
}

func TestSeedFixesTheFaults(t *testing.T) {
	faults := channel.Faults{Seed: 7, Loss: 0.1, Duplication: 0.1, Reordering: 0.1, Delay: time.Millisecond}
	first, _ := through(t, faults)
	again, _ := through(t, faults)
	faults.Seed++
	other, _ := through(t, faults)
	if !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Error("the seed does not decide the outcome")
	}
}

func TestFaultyReportsItsLinksFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		link, _ := channel.NewFaulty(linkFunc(func([]byte) error { return broken }), channel.Faults{})
		defer link.Close()
		_ = link.Send(t.Context(), nil)
		synctest.Wait()
		if err := link.Send(t.Context(), nil); !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	})
}

func TestFaultsOutOfRangeAreRefused(t *testing.T) {
	for _, faults := range []channel.Faults{{Loss: 30}, {Duplication: -1}, {Reordering: math.NaN()}, {Delay: -1}} {
		if _, err := channel.NewFaulty(nil, faults); !errors.Is(err, remote.ErrInvalid) {
			t.Errorf("%+v: %v", faults, err)
		}
	}
}
