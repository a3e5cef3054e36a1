package raftlog

import (
	"fmt"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
)

// A logEntry is one record of the log. One without commands only moves the clock.
type logEntry struct {
	time     time.Duration
	resume   bool
	commands []string
}

const entryFields = 4

// encode returns the array [term, time, resume, [command...]]. The term is
// that of the leadership whose clock gave the time.
func (e *logEntry) encode(term uint64) []byte {
	size := 64
	for _, command := range e.commands {
		size += len(command) + 5
	}
	b := codec.AppendArray(make([]byte, 0, size), entryFields)
	b = codec.AppendUint(b, term)
	b = codec.AppendInt(b, int64(e.time))
	b = codec.AppendBool(b, e.resume)
	b = codec.AppendArray(b, len(e.commands))
	for _, command := range e.commands {
		b = codec.AppendBytes(b, []byte(command))
	}
	return b
}

func decodeEntry(data []byte) (e *logEntry, term uint64, err error) {
	r := codec.NewReader(string(data))
	if n := r.Array(); n != entryFields {
		return nil, 0, fmt.Errorf("log entry has %d fields, not %d", n, entryFields)
	}
	term = r.Uint()
	e = &logEntry{time: time.Duration(r.Int()), resume: r.Bool()}
	e.commands = make([]string, r.Array())
	for i := range e.commands {
		// A copy, or one long-lived tuple would hold its whole batch in memory.
		e.commands[i] = strings.Clone(r.Binary())
	}
	return e, term, r.End()
}
