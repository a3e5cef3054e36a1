package flow

import (
	"testing"
	"time"
)

func TestAWindowFollowsWhatGetsThrough(t *testing.T) {
	const least, most = 1000, 1 << 20
	var w Window
	now := time.Now()
	for _, want := range []int{1000, 2000, 4000, 8000} {
		size := w.Size(least, most, now)
		if size != want {
			t.Fatalf("while growing it is %d, want %d", size, want)
		}
		now = now.Add(10 * time.Millisecond)
		w.Add(size, now)
	}
	if w.Add(2*most, now); w.Size(least, most, now) != most || w.Size(least, 0, now) != least {
		t.Fatal("it left its bounds")
	}
	for range 100 { // a link that carries 50,000 bytes a second
		now = now.Add(10 * time.Millisecond)
		w.Add(500, now)
	}
	if size := w.Size(least, most, now); size != least+10_000 {
		t.Errorf("on a slow link it is %d", size)
	}
	if size := w.Size(least, most, now.Add(2*Horizon)); size != least {
		t.Errorf("after a lull it is %d", size)
	}
}
