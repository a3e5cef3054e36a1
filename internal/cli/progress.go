package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"

	"github.com/djinn/djinn/internal/base/wake"
)

// Progress is first shown after progressDelay, and then every progressEvery.
const progressDelay, progressEvery = 500 * time.Millisecond, 200 * time.Millisecond

// A Progress counts work done. If that takes long, it shows the count on stderr, if that is a terminal.
type Progress struct {
	done atomic.Int64
	// Stop erases what was shown. Call it before printing anything else.
	Stop func()
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return isatty.IsTerminal(f.Fd()) }

// StartProgress starts to count. Data is the file that the work reads or writes, or nil.
// If that is a terminal, the user sees enough already.
func StartProgress(data *os.File, describe func(done int64) string) *Progress {
	ctx, stop := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	p := &Progress{Stop: func() { stop(); showing.Wait() }}
	if IsTerminal(os.Stderr) && (data == nil || !IsTerminal(data)) {
		showing.Go(func() { p.show(ctx, describe) })
	}
	return p
}

// show overwrites with spaces, which needs nothing of the terminal.
func (p *Progress) show(ctx context.Context, describe func(int64) string) {
	shown := ""
	for pause := progressDelay; wake.After(ctx, pause) == nil; pause = progressEvery {
		done := p.done.Load()
		if text := fmt.Sprintf("%-*s", len(shown), "djinn: "+describe(done)); done > 0 && text != shown {
			shown = text
			fmt.Fprint(os.Stderr, "\r", shown)
		}
	}
	if shown != "" {
		fmt.Fprint(os.Stderr, "\r", strings.Repeat(" ", len(shown)), "\r")
	}
}

// Add counts n more.
func (p *Progress) Add(n int) { p.done.Add(int64(n)) }

// Write counts bytes.
func (p *Progress) Write(b []byte) (int, error) {
	p.Add(len(b))
	return len(b), nil
}

// CountOf describes a number of things, as in "12,000 tuples written".
func CountOf(what string) func(int64) string {
	return func(done int64) string { return humanize.Comma(done) + " " + what }
}

// BytesOf describes a number of bytes, out of the size of whole if that is a plain file.
func BytesOf(whole *os.File, what string) func(int64) string {
	if info, err := whole.Stat(); err == nil && info.Mode().IsRegular() {
		what = "of " + humanize.IBytes(uint64(info.Size())) + " " + what
	}
	return func(done int64) string { return humanize.IBytes(uint64(done)) + " " + what }
}
