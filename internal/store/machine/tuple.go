package machine

import (
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

const (
	// overhead is what a tuple or a register counts for beyond its own bytes.
	overhead = 128
	// It covers freeTerms of a tuple's terms in the index, and each of the rest counts for termBytes.
	freeTerms, termBytes = 8, 16
)

func indexBytes(terms int) int { return max(terms-freeTerms, 0) * termBytes }

// A storedTuple stays in its space's index while it is taken or claimed,
// so that it has its old place if it comes back.
type storedTuple struct {
	tuple      tuple.Tuple
	space      *space
	serial     uint64
	ref        index.Ref
	ties       *ties // nil for most
	failures   uint32
	terms      uint32 // how many it has in the index
	generation uint32 // its space's, when it was written
	hold       hold
	removed    bool
}

// gone reports whether st has been removed, alone or with its whole space.
func (st *storedTuple) gone() bool { return st.removed || st.generation != st.space.generation }

type hold uint8

const (
	free    hold = iota
	taken        // until the taker's receipt arrives
	claimed      // until the claim ends
	delayed      // until it is due
	holdKinds
)

// ties are a tuple's lease, its origin, its last failure, and the transactions that have touched it.
type ties struct {
	lease         leasing.ID
	leaseRef      index.Ref // in its space's leases
	leaseEnds     time.Duration
	writer, taker *work
	readers       []*work
	origin        string // the subscription that delivered it to a mailbox
	failure       *wire.FailedAttempt
	shortlist     *shortlist // only while the batch that wrote it is applied
}

func (st *storedTuple) tie() *ties {
	if st.ties == nil {
		st.ties = new(ties)
	}
	return st.ties
}

func (st *storedTuple) size() int {
	size := st.tuple.Size() + overhead
	if f := st.failure(); f != nil {
		size += len(f.Cause) + len(f.Worker) + failureOverhead
	}
	return size
}

func (st *storedTuple) taker() *work {
	if st.ties == nil {
		return nil
	}
	return st.ties.taker
}

func (st *storedTuple) origin() string {
	if st.ties == nil {
		return ""
	}
	return st.ties.origin
}

// lapsed reports whether st's lease is over, though it has yet to have its turn to be removed.
func (st *storedTuple) lapsed() bool {
	return st.ties != nil && st.ties.leaseRef != 0 && st.ties.leaseEnds <= *st.space.advanced
}

// isHeld reports whether st is taken, claimed or delayed.
func (st *storedTuple) isHeld() bool { return st.hold != free || st.taker() != nil }

// exposed reports whether anyone at all may read st.
func (st *storedTuple) exposed() bool { return !st.gone() && !st.isHeld() && !st.lapsed() }

// canRead reports whether st is visible under w, which is nil outside a transaction.
func (st *storedTuple) canRead(w *work) bool {
	return st.exposed() && (st.ties == nil || st.ties.writer == nil || st.ties.writer == w)
}

func (st *storedTuple) canTake(w *work) bool {
	if !st.canRead(w) {
		return false
	}
	return st.ties == nil || len(st.ties.readers) == 0 || len(st.ties.readers) == 1 && st.ties.readers[0] == w
}

// mayReturn reports whether a tuple that w cannot have now is worth waiting for.
func (st *storedTuple) mayReturn(w *work) bool {
	if taker := st.taker(); taker != nil {
		return taker != w && taker != st.ties.writer
	}
	return st.hold != taken
}

// enter records that w is about to lock st.
func (st *storedTuple) enter(w *work) *ties {
	t := st.tie()
	if t.writer != w && !slices.Contains(t.readers, w) {
		w.stored = append(w.stored, st)
		w.visit(st.space.name)
	}
	return t
}

func (st *storedTuple) readLock(w *work) {
	if w == nil {
		return
	}
	if t := st.enter(w); t.writer != w && !slices.Contains(t.readers, w) {
		t.readers = append(t.readers, w)
	}
}

func (st *storedTuple) setHold(h hold) {
	st.leaveHold()
	st.hold = h
	if st.space.holds[h]++; h == free {
		st.space.heldThrough = min(st.space.heldThrough, st.ref-1)
		st.space.bookmarks.noteReturn(st.serial)
	}
}

// untake undoes a transaction's take.
func (st *storedTuple) untake() {
	st.ties.taker = nil
	st.space.bookmarks.noteReturn(st.serial)
}

func (st *storedTuple) leaveHold() {
	switch st.space.holds[st.hold]--; st.hold {
	case claimed:
		delete(st.space.claims, st.serial)
	case delayed:
		st.space.delays.Remove(st.serial)
	}
}
