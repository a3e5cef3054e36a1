package memory

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
)

// programSize is about what is resident of the program's code.
const programSize = 20 << 20

// Govern tunes the whole process's garbage collector to the budget, until ctx
// ends. GOGC and GOMEMLIMIT, where set, are left in charge.
func (b Budget) Govern(ctx context.Context, logger *slog.Logger) {
	if os.Getenv("GOGC") == "" {
		// Go's default collects a small heap hundreds of times a second, and lets a large one
		// double. The ballast is never touched: it only makes a small heap look larger.
		ballast := make([]byte, min(b/32, 32<<20))
		defer runtime.KeepAlive(ballast)
		defer debug.SetGCPercent(debug.SetGCPercent(40))
	}
	if os.Getenv("GOMEMLIMIT") != "" {
		<-ctx.Done()
		return
	}
	usual := b.runtimeLimit(0)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(usual))
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	var warned time.Time
	wake.Every(ctx, time.Second, func() {
		metrics.Read(samples)
		live := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
		limit := b.runtimeLimit(live)
		debug.SetMemoryLimit(limit)
		if limit > usual && time.Since(warned) > time.Hour {
			warned = time.Now()
			logger.Warn("what this server holds does not fit its memory budget: raise --max-memory, or take tuples out of the store",
				"holds", Budget(live), "budget", b)
		}
	})
}

// runtimeLimit leaves a quarter of the budget to the store's log, which is a mapped file
// about as large as the store. It stays clear of what is live, since a store may hold
// more than this server would have let in, and collecting without pause would free none of it.
func (b Budget) runtimeLimit(live int64) int64 {
	return max(int64(b-b/4-programSize), live+live/8)
}
