package raftlog

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

func inMemory(t *testing.T, test func(*testing.T, *Log[int], *notebook)) {
	synctest.Test(t, func(t *testing.T) {
		book := new(notebook)
		l := newMemory(t, book, testIdentity)
		defer l.Close()
		test(t, l, book)
	})
}

// hold stops the log's loop, as a slow disk would, until release is called.
func hold(l *Log[int]) (release func()) {
	released := make(chan struct{})
	l.Submit("pad", func(int, error) { <-released })
	synctest.Wait()
	return func() {
		close(released)
		synctest.Wait()
	}
}

func TestWaitingCommandsShareOneEntryAndKeepTheirOrder(t *testing.T) {
	inMemory(t, func(t *testing.T, l *Log[int], book *notebook) {
		release := hold(l)
		answered := 0
		for i := range 100 {
			l.Submit(strconv.Itoa(i), func(count int, err error) {
				if answered++; err != nil || count != i+2 {
					t.Errorf("command %d gave %d, %v", i, count, err)
				}
			})
		}
		release()
		if entries := book.read().Advances; entries != 2 || answered != 100 {
			t.Errorf("%d answers from %d entries, want 100 from 2", answered, entries)
		}
	})
}

func TestACommandAppliedByItsSubmitterKeepsItsTurnAndItsDeadline(t *testing.T) {
	inMemory(t, func(t *testing.T, l *Log[int], book *notebook) {
		var want []string
		for i := range 1000 {
			submit := []func(string, func(int, error)){l.SubmitHere, l.Submit, l.SubmitHere}[i%3]
			want = append(want, strconv.Itoa(i))
			if submit(want[i], func(int, error) {}); i%7 == 0 {
				synctest.Wait()
			}
		}
		synctest.Wait()
		wantLines(t, book, want...)

		applied := false
		if l.SubmitHere("lease 1s", func(int, error) { applied = true }); !applied {
			t.Error("an idle log left the command for later")
		}
		due := book.read().Due
		if time.Sleep(time.Minute); book.read().Expired != due {
			t.Errorf("a lease that was due at %v ended at %v", due, book.read().Expired)
		}
	})
}

func TestTimeIsLoggedOnlyForADeadline(t *testing.T) {
	inMemory(t, func(t *testing.T, l *Log[int], book *notebook) {
		time.Sleep(time.Hour)
		if n := book.read().Advances; n != 0 {
			t.Fatalf("an idle log made %d entries", n)
		}
		propose(t, l, "lease 10m")
		time.Sleep(time.Hour)
		got := book.read()
		if got.Expired != 70*time.Minute || got.Advances != 11 || got.Resumes != 0 {
			t.Errorf("got %+v; want expiry at 1h10m exactly, an entry a minute until then, and no grace", got)
		}
	})
}

func TestAStalledLeaderGivesGrace(t *testing.T) {
	inMemory(t, func(t *testing.T, l *Log[int], book *notebook) {
		propose(t, l, "lease 2s")
		release := hold(l)
		time.Sleep(5 * time.Second)
		release()
		if n := book.read().Resumes; n != 1 {
			t.Errorf("the machine was told of %d stalls, want 1", n)
		}
	})
}

func TestOnlyTheFirstWriteIsGuarded(t *testing.T) {
	inMemory(t, func(t *testing.T, l *Log[int], book *notebook) {
		verdict := ErrNotLeader
		l.GuardFirstWrite(func(context.Context) error { return verdict })
		if _, err := l.Propose(t.Context(), "refused"); !errors.Is(err, ErrNotLeader) || l.Written() {
			t.Fatalf("a refused first write gave %v", err)
		}
		must(t, l.Barrier(t.Context()))
		verdict = nil
		propose(t, l, "a")
		verdict = ErrNotLeader
		propose(t, l, "b")
		wantLines(t, book, "a", "b")
	})
}

func TestLimitsAndClose(t *testing.T) {
	inMemory(t, func(t *testing.T, l *Log[int], _ *notebook) {
		if _, err := l.Propose(t.Context(), strings.Repeat("x", MaxCommandSize+1)); !errors.Is(err, fault.ErrLimit) {
			t.Errorf("an oversized command gave %v", err)
		}
		release := hold(l)
		refused := 0
		for range 300 {
			l.Submit(megabyte, func(_ int, err error) {
				if errors.Is(err, fault.ErrLimit) {
					refused++
				}
			})
		}
		if refused != 45 {
			t.Errorf("a full queue refused %d of 300 megabytes, want 45", refused)
		}
		release()
		l.Close()
		if _, err := l.Propose(t.Context(), "late"); !errors.Is(err, ErrNotLeader) {
			t.Errorf("a command after Close gave %v", err)
		}
	})
}
