package bus_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/internal/testkit/bustest"
)

var payload = bustest.Numbered{Padding: strings.Repeat("x", 100)}

func BenchmarkFanOut(b *testing.B) {
	for _, subscribers := range []int{1, 10} {
		b.Run(fmt.Sprint(subscribers), func(b *testing.B) {
			ctx := b.Context()
			c := djinntest.Start(b).Join().Bus()
			const round = 5000 // in flight at once
			finished := make(chan error, subscribers)
			for range subscribers {
				messages := bustest.Subscribe(b, c, "bench.>")
				go func() {
					for n := 1; ctx.Err() == nil; n++ {
						if _, err := messages.Next(ctx); err != nil || n%round == 0 {
							select {
							case finished <- err:
							case <-ctx.Done():
							}
						}
					}
				}()
			}
			for b.Loop() {
				for range round {
					if err := c.Publish(ctx, "bench.a", &payload); err != nil {
						b.Fatal(err)
					}
				}
				for range subscribers {
					bustest.Must(b, <-finished)
				}
			}
			b.ReportMetric(float64(b.N*round*subscribers)/b.Elapsed().Seconds(), "deliveries/s")
		})
	}
}

func BenchmarkRequest(b *testing.B) {
	c := djinntest.Start(b).Join().Bus()
	bustest.Echo(b, c, "echo")
	for b.Loop() {
		if _, err := c.Request(b.Context(), "echo", &payload); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkRequestsAtOnce(b *testing.B) {
	c := djinntest.Start(b).Join().Bus()
	bustest.Echo(b, c, "echo")
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := c.Request(b.Context(), "echo", &payload); err != nil {
				b.Error(err)
				return
			}
		}
	})
}
