package lookupcmd

import (
	"fmt"
	"runtime"
	"syscall"

	"github.com/djinn/djinn/internal/cli/child"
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
