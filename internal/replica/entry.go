package replica

import (
	"fmt"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/codec"
)

// An entry is one record of the log. One without commands only moves the clock.
type entry struct {
	// term is the leadership whose clock gave the time.
	term     uint64
	time     time.Duration
	resume   bool
	begin    *Identity
	commands []string
}

const entryFields = 5

// encode returns the array [term, time, resume, nil or identity, [command...]].
func (e *entry) encode() []byte {
	size := 64
	for _, command := range e.commands {
		size += len(command) + 5
	}
	b := codec.AppendArray(make([]byte, 0, size), entryFields)
	b = codec.AppendUint(b, e.term)
	b = codec.AppendInt(b, int64(e.time))
	b = codec.AppendBool(b, e.resume)
	if e.begin == nil {
		b = codec.AppendNil(b)
	} else {
		b = appendIdentity(b, *e.begin)
	}
	b = codec.AppendArray(b, len(e.commands))
	for _, command := range e.commands {
		b = codec.AppendBytes(b, []byte(command))
	}
	return b
}

func decodeEntry(data []byte) (*entry, error) {
	r := codec.NewReader(string(data))
	if n := r.Array(); n != entryFields {
		return nil, fmt.Errorf("log entry has %d fields, not %d", n, entryFields)
	}
	e := &entry{term: r.Uint(), time: time.Duration(r.Int()), resume: r.Bool()}
	if !r.Nil() {
		identity := readIdentity(&r)
		e.begin = &identity
	}
	e.commands = make([]string, r.Array())
	for i := range e.commands {
		// A copy, or one long-lived tuple would hold its whole batch in memory.
		e.commands[i] = strings.Clone(r.Binary())
	}
	return e, r.End()
}

func appendIdentity(b []byte, identity Identity) []byte {
	b = codec.AppendArray(b, 3)
	b = codec.AppendString(b, identity.Name)
	b = codec.AppendUUID(b, identity.ID)
	return codec.AppendUint(b, identity.Epoch)
}

func readIdentity(r *codec.Reader) Identity {
	r.Array()
	return Identity{Name: strings.Clone(r.Text()), ID: r.UUID(), Epoch: r.Uint()}
}
