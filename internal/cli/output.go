package cli

import (
	"bufio"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/djinn/djinn/internal/base/display"
)

// An output prints results. Everything is made harmless for a terminal, and has
// left the process when a method returns. It is safe for concurrent use.
type output struct {
	asJSON *bool

	mu sync.Mutex
	w  *bufio.Writer
}

func newOutput(w io.Writer, asJSON *bool) *output {
	return &output{asJSON: asJSON, w: bufio.NewWriter(w)}
}

// json prints each value as one line of JSON, with or without --json.
func (o *output) json(values ...any) error { return printJSON(o, values) }

func printJSON[T any](o *output, values []T) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	for _, value := range values {
		line.Reset()
		if err := encoder.Encode(value); err != nil {
			return err
		}
		o.writeLine(display.JSON(strings.TrimSuffix(line.String(), "\n")))
	}
	return o.w.Flush()
}

// line prints words on one line, with or without --json.
func (o *output) line(words ...string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writeLine(display.Text(strings.Join(words, "  ")))
	return o.w.Flush()
}

// writeLine leaves any error to Flush.
func (o *output) writeLine(text string) {
	_, _ = o.w.WriteString(text)
	_ = o.w.WriteByte('\n')
}

// record prints one result of a stream: value with --json, and otherwise words.
func (o *output) record(value any, words ...string) error {
	if *o.asJSON {
		return o.json(value)
	}
	return o.line(words...)
}

// printList prints values: one to a line with --json, and otherwise as a table
// of each one's row under header. With no values it prints nothing.
func printList[T any](o *output, values []T, header []string, row func(T) []string) error {
	if *o.asJSON || len(values) == 0 {
		return printJSON(o, values)
	}
	rows := [][]string{header}
	for _, value := range values {
		rows = append(rows, row(value))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := display.Table(o.w, rows); err != nil {
		return err
	}
	return o.w.Flush()
}

// counted spells "1 line" and "2 lines".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
