package backoff

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesBetweenAttempts(t *testing.T) {
	const shortest, longest = time.Second, 5 * time.Second
	fail := func(*Attempt) {}
	steps := []struct {
		round func(*Attempt)
		most  time.Duration // of the pause after it, which is at least half that
	}{
		{fail, shortest}, {fail, 2 * shortest}, {fail, 4 * shortest}, {fail, longest}, {fail, longest},
		{(*Attempt).Progressed, 0},
		{fail, shortest}, {fail, 2 * shortest},
		{func(*Attempt) { time.Sleep(longest + 1) }, shortest},
		{func(a *Attempt) {
			ready := make(chan struct{})
			close(ready)
			a.Wake = ready
		}, 0},
		{fail, 4 * shortest},
	}
	synctest.Test(t, func(t *testing.T) {
		rounds, ended, most := 0, time.Now(), time.Duration(0)
		for attempt := range Attempts(t.Context(), shortest, longest) {
			if paused := time.Since(ended); paused < most/2 || paused > most {
				t.Errorf("round %d came after %v, want %v to %v", rounds, paused, most/2, most)
			}
			if rounds == len(steps) {
				return
			}
			steps[rounds].round(attempt)
			rounds, ended, most = rounds+1, time.Now(), steps[rounds].most
		}
		t.Errorf("the attempts stopped after %d rounds", rounds)
	})
}

func TestAttemptsEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		rounds, began := 0, time.Now()
		for range Attempts(ctx, time.Hour, time.Hour) {
			rounds++
		}
		if rounds != 1 || time.Since(began) != time.Second {
			t.Errorf("got %d rounds in %v, want 1 in 1s", rounds, time.Since(began))
		}
		for range Attempts(ctx, time.Hour, time.Hour) {
			t.Fatal("a round began after the context had ended")
		}
	})
}
