package raftlog

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// BenchmarkPropose has 64 callers propose commands of 200 bytes.
func BenchmarkPropose(b *testing.B) {
	command := "pad" + strings.Repeat("x", 197)
	run := func(b *testing.B, l *Log[int]) {
		var started atomic.Int64
		var callers sync.WaitGroup
		b.ResetTimer()
		for range 64 {
			callers.Go(func() {
				for started.Add(1) <= int64(b.N) {
					if _, err := l.Propose(b.Context(), command); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		callers.Wait()
	}
	b.Run("memory", func(b *testing.B) {
		l := newMemory(b, new(notebook), testIdentity)
		defer l.Close()
		run(b, l)
	})
	b.Run("synced", func(b *testing.B) {
		m, _ := mustOpen(b, createIn(b, b.TempDir()))
		run(b, m.Log)
	})
}
