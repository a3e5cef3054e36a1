package lookupcmd

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/cli/health"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// exitDetail tells watchers how a wrapped command ended.
func exitDetail(outcome child.Outcome) string {
	const signalBase, lastSignal = 128, 31 // as a shell reports them
	detail := fmt.Sprintf("exited with status %d", outcome.Status)
	if n := outcome.Status - signalBase; n > 0 && n <= lastSignal && runtime.GOOS != "windows" {
		detail += fmt.Sprintf(" (%v)", syscall.Signal(n))
	}
	if outcome.Interrupted || outcome.ByKeyboard {
		return catalog.DetailClosed + ", which was told to stop: " + detail
	}
	return detail
}

// launchTime is the longest that a command can run and still look like the launcher of a daemon.
const launchTime = time.Second

// warnOfDaemon explains an item that went because its command seems to have put the service in the background.
// A daemon leaves its process group, so there are only signs of one.
func (s service) warnOfDaemon(ctx context.Context, command child.Command, outcome child.Outcome, ran time.Duration) {
	if outcome.Status != 0 || outcome.Interrupted {
		return
	}
	var sign string
	switch {
	case outcome.LeftBehind:
		sign = "and left other processes running"
	case s.port != 0 && health.Refusing(ctx, []string{s.loopback()}) == nil:
		sign = fmt.Sprintf("while port %d still accepts", s.port)
	case ran < launchTime:
		sign = "at once"
	default:
		return
	}
	cli.Note("warning: %s exited %s, so %s is no longer registered\n"+
		"if it daemonizes, keep it in the foreground (as with nginx -g 'daemon off;'), or start it yourself and register it with --check",
		command.Args[0], sign, s.label())
}
