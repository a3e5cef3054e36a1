package memory

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

func TestTheDefaultFitsTheMachine(t *testing.T) {
	for name, c := range map[string]struct {
		machine, container uint64
		wordBits           int
		want               Budget
	}{
		"a large server":              {64 << 30, 0, 64, 4 << 30},
		"a Pi":                        {1 << 30, 0, 64, 512 << 20},
		"a 32-bit system on a big Pi": {8 << 30, 0, 32, 1 << 30},
		"a container":                 {64 << 30, 1000 << 20, 64, 900 << 20},
		"a container that lies":       {2 << 30, 1 << 62, 64, 1 << 30},
		"a tiny board":                {64 << 20, 0, 32, Least},
		"an unknown machine":          {0, 0, 64, Full},
	} {
		if got := defaultFor(c.machine, c.container, c.wordBits); got != c.want {
			t.Errorf("%s gets %v, want %v", name, got, c.want)
		}
	}
}

func TestABudgetThatCannotWorkIsRefused(t *testing.T) {
	for _, bytes := range []int64{-1, 512, int64(Least) - 1} {
		if _, err := Resolve(bytes); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%d bytes: %v", bytes, err)
		}
	}
}

// logLines receives what a slog handler writes.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestTheRuntimeLimitGivesWayToWhatIsLiveAndSaysSo(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	synctest.Test(t, func(t *testing.T) {
		log := make(logLines, 10)
		ctx, stop := context.WithCancel(t.Context())
		go Least.Govern(ctx, slog.New(slog.NewTextHandler(log, nil)))
		limit := func() Budget {
			runtime.GC()
			time.Sleep(2 * time.Second)
			synctest.Wait()
			return Budget(debug.SetMemoryLimit(-1))
		}
		if got := limit(); got >= Least || len(log) > 0 {
			t.Errorf("at first the limit is %v, and the log has %d unread lines", got, len(log))
		}
		held := make([]byte, Least)
		if got := limit(); got <= Least || len(log) != 1 || !strings.Contains(<-log, "--max-memory") {
			t.Errorf("over the budget the limit is %v, and the log has %d unread lines", got, len(log))
		}
		runtime.KeepAlive(held)
		if got := limit(); got >= Least {
			t.Errorf("afterwards the limit is %v", got)
		}
		stop()
	})
}
