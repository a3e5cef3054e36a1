package raftlog

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/wire"
)

// A logEntry is one record of the log. One without commands only moves the clock.
type logEntry struct {
	time     time.Duration
	resume   bool
	commands []string
	// version, if set, is the one that the store moves to.
	version wire.Version
}

const entryFields = 4

// encode returns the array [term, time, resume, [command...]]. The term is
// that of the leadership whose clock gave the time. A version is a fifth field,
// at which a member that has only version 1 stops.
func (e *logEntry) encode(term uint64) []byte {
	size := 64
	for _, command := range e.commands {
		size += len(command) + 5
	}
	fields := entryFields
	if e.version != 0 {
		fields++
	}
	out := bytes.NewBuffer(make([]byte, 0, size))
	w := msgpack.GetEncoder()
	defer msgpack.PutEncoder(w)
	w.Reset(out)
	// The encoder fails only if its writer does, and a buffer never does.
	_ = w.EncodeArrayLen(fields)
	_ = w.EncodeUint(term)
	_ = w.EncodeInt(int64(e.time))
	_ = w.EncodeBool(e.resume)
	_ = w.EncodeArrayLen(len(e.commands))
	for _, command := range e.commands {
		_ = w.EncodeBytesLen(len(command))
		out.WriteString(command)
	}
	if e.version != 0 {
		_ = w.EncodeUint(uint64(e.version))
	}
	return out.Bytes()
}

func decodeEntry(data []byte) (e *logEntry, term uint64, err error) {
	r := codec.NewReader(string(data))
	n := r.Array()
	if n != entryFields && n != entryFields+1 {
		return nil, 0, fmt.Errorf("log entry has %d fields, not %d", n, entryFields)
	}
	term = r.Uint()
	e = &logEntry{time: time.Duration(r.Int()), resume: r.Bool()}
	e.commands = make([]string, r.Array())
	for i := range e.commands {
		// A copy, or one long-lived tuple would hold its whole batch in memory.
		e.commands[i] = strings.Clone(r.Binary())
	}
	if n > entryFields {
		e.version = wire.Version(min(r.Uint(), math.MaxUint32))
	}
	return e, term, r.End()
}

// versionOf returns the version that a record of the log moves the store to, or 0.
func versionOf(l *raft.Log) wire.Version {
	const msgpackArray = 0x90
	if l.Type != raft.LogCommand || len(l.Data) == 0 || l.Data[0] != msgpackArray+entryFields+1 {
		return 0
	}
	if e, _, err := decodeEntry(l.Data); err == nil {
		return e.version
	}
	return 0
}
