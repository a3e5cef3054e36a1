package machine

import (
	"slices"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// overhead is what a tuple or a register counts for beyond its own bytes.
const overhead = 128

// An entry is one stored tuple. It stays in its space's index while it is taken
// or claimed, so that it has its old place if it comes back.
type entry struct {
	tuple    tuple.Tuple
	space    *space
	serial   uint64
	ref      index.Ref
	ties     *ties // nil for most
	failures uint32
	hold     hold
	gone     bool
}

type hold uint8

const (
	free    hold = iota
	taken        // until the taker's receipt arrives
	claimed      // until the claim ends
)

// ties are an entry's lease, its origin, and the transactions that have touched it.
type ties struct {
	lease         leasing.ID
	writer, taker *work
	readers       []*work
	origin        string // the subscription that delivered it to a mailbox
}

func (e *entry) tie() *ties {
	if e.ties == nil {
		e.ties = new(ties)
	}
	return e.ties
}

func (e *entry) size() int { return e.tuple.Size() + overhead }

func (e *entry) taker() *work {
	if e.ties == nil {
		return nil
	}
	return e.ties.taker
}

func (e *entry) origin() string {
	if e.ties == nil {
		return ""
	}
	return e.ties.origin
}

// exposed reports whether anyone at all may read e.
func (e *entry) exposed() bool { return !e.gone && e.hold == free && e.taker() == nil }

// canRead reports whether e is visible under w, which is nil outside a transaction.
func (e *entry) canRead(w *work) bool {
	return e.exposed() && (e.ties == nil || e.ties.writer == nil || e.ties.writer == w)
}

func (e *entry) canTake(w *work) bool {
	if !e.canRead(w) {
		return false
	}
	return e.ties == nil || len(e.ties.readers) == 0 || len(e.ties.readers) == 1 && e.ties.readers[0] == w
}

// mayReturn reports whether an entry that w cannot have now is worth waiting for.
func (e *entry) mayReturn(w *work) bool {
	if taker := e.taker(); taker != nil {
		return taker != w && taker != e.ties.writer
	}
	return e.hold != taken
}

// enter records that w is about to lock e.
func (e *entry) enter(w *work) *ties {
	t := e.tie()
	if t.writer != w && !slices.Contains(t.readers, w) {
		w.entries = append(w.entries, e)
	}
	return t
}

func (e *entry) readLock(w *work) {
	if w == nil {
		return
	}
	if t := e.enter(w); t.writer != w && !slices.Contains(t.readers, w) {
		t.readers = append(t.readers, w)
	}
}

func (e *entry) setHold(h hold) {
	e.space.holds[e.hold]--
	e.hold = h
	e.space.holds[h]++
}
