package child

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/lazy"
)

// tailSize is how much of the end of a command's output is kept.
const tailSize = 1536

// A Tail passes a command's output on to this process's stderr, and keeps its end.
type Tail struct {
	// Input is the file to give to the command.
	Input *os.File

	printed *os.File
	copied  chan struct{}
	// These are final once copied closes.
	text    []byte
	cut     bool // the start is missing
	dropped bool // stderr refused something
}

// StartTail returns a Tail, which the caller must finish.
func StartTail() (*Tail, error) { return startTail(os.Pipe) }

// StartTerminalTail is [StartTail] for a stderr that is a terminal. The Input is one too, but
// only for output. It fails on systems other than Linux.
func StartTerminalTail() (*Tail, error) { return startTail(openTerminal) }

func startTail(open func() (printed, input *os.File, err error)) (*Tail, error) {
	printed, input, err := open()
	if err != nil {
		return nil, err
	}
	t := &Tail{Input: input, printed: printed, copied: make(chan struct{})}
	go func() {
		defer close(t.copied)
		defer printed.Close() // If nobody reads our stderr, the command learns of it as it would without us.
		if _, err := io.Copy((*tailWriter)(t), printed); errors.Is(err, os.ErrDeadlineExceeded) {
			drainAndLeave((*tailWriter)(t), printed)
		}
	}()
	return t, nil
}

type tailWriter Tail

func (t *tailWriter) Write(b []byte) (int, error) {
	if t.text = append(t.text, b...); len(t.text) > tailSize {
		t.text, t.cut = t.text[:copy(t.text, t.text[len(t.text)-tailSize:])], true
	}
	n, err := os.Stderr.Write(b)
	t.dropped = t.dropped || err != nil
	return n, err
}

// Finish is for when the command has exited. It returns the last lines once all that the command printed has
// passed through, and whether some could not. It waits for nothing that the command left running.
func (t *Tail) Finish() (lastLines string, dropped bool) {
	_ = t.Input.Close()
	_ = t.printed.SetReadDeadline(time.Now()) // It fails if the copy has ended, and on Windows, where nothing is left running.
	<-t.copied
	text := bytes.TrimSpace(t.text)
	if _, whole, found := bytes.Cut(text, []byte("\n")); t.cut && found {
		text = whole
	}
	return asShown(strings.ToValidUTF8(string(text), "?")), t.dropped
}

// controlSequence matches CSI, OSC (a link or a title), and the choice of a character set that "tput sgr0" prints.
var controlSequence = lazy.Regexp(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[ -/]+[0-~])`)

// asShown leaves out the colours of text, and the progress reports that later ones have overwritten.
func asShown(text string) string {
	text = controlSequence().ReplaceAllString(text, "")
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = line[strings.LastIndexByte(line, '\r')+1:]
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}
