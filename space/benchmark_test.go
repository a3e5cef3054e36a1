package space_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// BenchmarkWriteAndTake has 64 callers and a store in memory, in one process, on the loopback.
func BenchmarkWriteAndTake(b *testing.B) {
	type Parcel struct{ Body string }
	ctx, parcel := b.Context(), Parcel{strings.Repeat("x", 300)}
	node := djinntest.Start(b).Join()
	parcels := space.Of[Parcel](node.Space("queue"))
	check(parcels.Write(ctx))
	b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			check(parcels.Write(ctx, parcel))
			_, err := parcels.Take(ctx, tuple.Template{})
			check(err)
		}
	})
}
