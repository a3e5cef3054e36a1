package daemon_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/tuple"
)

func TestWindowsLoopbackMTUShrinksNoPacket(t *testing.T) {
	onLAN(t, func(t *testing.T, l *lan) {
		l.Host("a").Interface("lo").SetMTU(-1)
		time.Sleep(3 * time.Second)
		subscription := subscribe(t, l.b, "n")
		var large atomic.Bool
		l.Tap(func(p memnet.Packet) bool {
			if isBusMulticast(p) && len(p.Data) > 1000 {
				large.Store(true)
			}
			return false
		})
		for range 3 {
			if err := l.a.Publish(t.Context(), "n", tuple.Fields{"pad": strings.Repeat("x", 5000)}); err != nil {
				t.Fatal(err)
			}
			if _, err := subscription.Next(t.Context()); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		if !large.Load() {
			t.Error("no packet had more than 1,000 bytes")
		}
	})
}
