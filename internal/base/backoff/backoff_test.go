package backoff

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesDoubleUpToMax(t *testing.T) {
	b := Backoff{Min: 100, Max: 500}
	for range 2 {
		for _, most := range []time.Duration{100, 200, 400, 500, 500} {
			if got := b.Next(); got < most/2 || got > most {
				t.Errorf("got %v, want %v to %v", got, most/2, most)
			}
		}
		b.Reset()
	}
}

func TestWaitIsCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := Backoff{Min: time.Hour, Max: time.Hour}, time.Now()
		wake := make(chan struct{})
		close(wake)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if woken, ended := b.Wait(ctx, wake), b.Wait(ctx, nil); woken != nil || ended == nil || time.Since(began) != time.Second {
			t.Errorf("got %v and %v after %v", woken, ended, time.Since(began))
		}
	})
}
