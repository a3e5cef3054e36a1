package cli

import (
	"bufio"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/gateway/shape"
)

// An Output prints results. Everything is made harmless for a terminal, and has
// left the process when a method returns. It is safe for concurrent use.
type Output struct {
	asJSON *bool

	mu sync.Mutex
	w  *bufio.Writer
}

// JSON prints value as one line of JSON, with or without --json.
func (o *Output) JSON(value any) error { return PrintJSON(o, []any{value}) }

// PrintJSON is [Output.JSON] for many values.
func PrintJSON[T any](o *Output, values []T) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, value := range values {
		line, err := shape.Line(value)
		if err != nil {
			return err
		}
		_, _ = o.w.Write(line) // Flush reports any error.
	}
	return o.w.Flush()
}

// Line prints words on one line, with or without --json.
func (o *Output) Line(words ...string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = o.w.WriteString(display.Text(strings.Join(words, "  ")) + "\n") // Flush reports any error.
	return o.w.Flush()
}

// PrintText prints text that may have several lines. Only a terminal gets it changed, so that a script reads back what it stored.
func PrintText(o *Output, text string) error {
	if IsTerminal(os.Stdout) {
		text = strings.Join(collect.Map(strings.Split(text, "\n"), display.Text), "\n")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = o.w.WriteString(text + "\n") // Flush reports any error.
	return o.w.Flush()
}

// Text prints text as it is laid out: of its control characters, only tabs and new lines are not escaped.
func (o *Output) Text(text string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		_, _ = o.w.WriteString(strings.Join(collect.Map(cells, display.Text), "\t") + "\n") // Flush reports any error.
	}
	return o.w.Flush()
}

// Record prints one result of a stream: value with --json, and otherwise words.
func (o *Output) Record(value any, words ...string) error {
	if *o.asJSON {
		return o.JSON(value)
	}
	return o.Line(words...)
}

// PrintList prints values: one to a line with --json, and otherwise as a table
// of each one's row under the words of header. With no values it prints nothing.
func PrintList[T any](o *Output, values []T, header string, row func(T) []string) error {
	if *o.asJSON || len(values) == 0 {
		return PrintJSON(o, values)
	}
	rows := append([][]string{strings.Fields(header)}, collect.Map(values, row)...)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := display.Table(o.w, rows); err != nil {
		return err
	}
	return o.w.Flush()
}

// Counted spells "1 line" and "2 lines".
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
