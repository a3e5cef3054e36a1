package remote_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

func TestTypesThatCannotTravelAreNamed(t *testing.T) {
	type stats struct{ Counts map[int]int }
	type local struct{ Done chan int }
	err := remote.Methods{
		"Put":  remote.Func(func(context.Context, stats) (none, error) { return none{}, nil }),
		"Wait": remote.Func(func(context.Context, local) (struct{ Stats *stats }, error) { panic("not called") }),
		"Tail": remote.StreamFunc(func(context.Context, none, func([]local) error) error { return nil }),
	}.Err()
	lines := strings.Split(err.Error(), "\n")
	if !errors.Is(err, remote.ErrInvalid) || len(lines) != 2 ||
		!strings.HasPrefix(lines[0], "argument of Put: counts: ") || !strings.HasPrefix(lines[1], "result of Tail: [].done: ") {
		t.Errorf("got %v", err)
	}
}

func TestAResultIsNotTheCallersFault(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		route := r.offer("Get", remote.Func(func(_ context.Context, good bool) (any, error) {
			if good {
				return math.Inf(1), nil
			}
			return "\xff", nil
		}))
		value, err := remote.Call[tuple.Value](r.ctx, route, "Get", true)
		if f, _ := value.Float(); err != nil || !math.IsInf(f, 1) {
			r.Errorf("got %v, %v", value, err)
		}
		if _, err = remote.Call[string](r.ctx, route, "Get", false); err == nil || errors.Is(err, remote.ErrInvalid) {
			r.Errorf("got %v", err)
		}
	})
}

func TestKeptNamesDoNotHoldTheirFrames(t *testing.T) {
	type image struct {
		Name   string
		Pixels []byte
	}
	const calls, size = 20, 1 << 20
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	run(t, setup{}, func(r *rig) {
		var arguments, results []string
		route := r.offer("Echo", remote.Func(func(_ context.Context, i image) (image, error) {
			arguments = append(arguments, i.Name)
			return i, nil
		}))
		before := heap()
		for range calls {
			echoed, err := remote.Call[image](r.ctx, route, "Echo", image{"name", make([]byte, size)})
			r.ok(err)
			results = append(results, echoed.Name)
		}
		if grown := heap() - before; grown > calls*size/2 {
			r.Errorf("%d names hold %d MiB", len(arguments)+len(results), grown>>20)
		}
		runtime.KeepAlive([][]string{arguments, results})
	})
}
