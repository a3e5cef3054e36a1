//go:build !race

// Under the race detector, sync.Pool drops values at random.

package codec

import (
	"testing"
	"time"
)

func TestReadingInPlaceDoesNotAllocate(t *testing.T) {
	data := string(must(Marshal(map[string]any{"a": []any{1000, 2.5, "x", time.Now(), []byte{1}}})))
	allocs := testing.AllocsPerRun(10, func() {
		r := NewReader(data)
		if r.Canonical(0) != Raw(data) || Check(data, MaxDepth) != nil {
			t.Error("not canonical")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
