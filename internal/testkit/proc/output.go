package proc

import (
	"bytes"
	"regexp"
	"sync"
	"time"
)

// tailSize is how much of an output a failed test logs.
const tailSize = 4 << 10

// An Output is what a process has written to one of its streams.
type Output struct {
	process *Process
	grown   chan struct{}

	mu     sync.Mutex // guards what follows
	text   []byte
	cursor int // where the lines begin that Await has not passed
}

func newOutput(p *Process) *Output { return &Output{process: p, grown: make(chan struct{}, 1)} }

type writer struct{ *Output }

func (w writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text = append(w.text, data...)
	select {
	case w.grown <- struct{}{}:
	default:
	}
	return len(data), nil
}

// String returns all the output so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

func (o *Output) tail() string {
	text := o.String()
	return text[max(0, len(text)-tailSize):]
}

// Await waits for a whole line that matches a regular expression, after the
// line that it last found. It returns that line, followed by the submatches.
func (o *Output) Await(pattern string) []string {
	p := o.process
	p.t.Helper()
	wanted, timeout := regexp.MustCompile(pattern), time.After(Patience)
	for ended := false; ; {
		if match := o.next(wanted); match != nil {
			return match
		}
		if ended {
			p.t.Fatalf("%s ended without printing %q", p, pattern)
		}
		select {
		case <-o.grown:
		case <-p.ended:
			ended = true
		case <-timeout:
			p.t.Fatalf("%s did not print %q within %s", p, pattern, Patience)
		}
	}
}

func (o *Output) next(wanted *regexp.Regexp) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	for {
		line, _, whole := bytes.Cut(o.text[o.cursor:], []byte("\n"))
		if !whole {
			return nil
		}
		o.cursor += len(line) + 1
		if match := wanted.FindStringSubmatch(string(line)); match != nil {
			match[0] = string(line)
			return match
		}
	}
}
