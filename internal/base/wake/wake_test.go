package wake

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoticesCountAsOne(t *testing.T) {
	s := NewSignal()
	s.Notify()
	s.Notify()
	if len(s) != 1 {
		t.Errorf("%d notices are pending", len(s))
	}
}

func TestBroadcastWakesOnlyThoseWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu      sync.Mutex
			changed Broadcast
		)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		results := make(chan error)
		wait := func() {
			mu.Lock()
			err := changed.Wait(ctx, &mu)
			mu.Unlock()
			results <- err
		}
		go wait()
		go wait()
		synctest.Wait()
		mu.Lock()
		changed.Notify()
		mu.Unlock()
		if err := errors.Join(<-results, <-results); err != nil {
			t.Errorf("those who waited got %v", err)
		}
		go wait()
		if err := <-results; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("one who came later got %v", err)
		}
	})
}
