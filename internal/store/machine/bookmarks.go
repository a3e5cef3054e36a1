package machine

import (
	"cmp"
	"sync"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/tuple"
)

// A space keeps up to maxBookmarks, for templates of up to maxBookmarkKey bytes.
const maxBookmarks, maxBookmarkKey = 32, 256

// A bookmark says, in serial numbers, how much of a space a scan for one template can skip.
type bookmark struct {
	// unmatched is where the first match comes after. That stays true.
	unmatched uint64
	// held is where the first match that nobody holds comes after. It falls when a tuple comes back.
	held uint64
}

// bookmarks let a worker that keeps asking pay for one scan, and a transaction that keeps
// taking pass its tuples once. They belong to this member's scans, and are no part of the state.
type bookmarks struct {
	mu    sync.Mutex
	marks map[codec.Raw]bookmark
	// returned is the oldest tuple that has come back since the marks were last used, or 0.
	returned uint64
}

func bookmarkKey(t tuple.Template) codec.Raw {
	key, _ := codec.Marshal(t) // It was decoded, so it encodes.
	return key
}

// noteReturn is told of each tuple whose holder lets it go. The machine's write lock keeps scans out.
func (b *bookmarks) noteReturn(serial uint64) { b.returned = min(cmp.Or(b.returned, serial), serial) }

// lock also lowers the marks to what has come back.
func (b *bookmarks) lock() {
	if b.mu.Lock(); b.returned == 0 {
		return
	}
	for key, mark := range b.marks {
		b.marks[key] = bookmark{mark.unmatched, max(mark.unmatched, min(mark.held, b.returned-1))}
	}
	b.returned = 0
}

func (b *bookmarks) get(key codec.Raw) bookmark {
	b.lock()
	defer b.mu.Unlock()
	return b.marks[key]
}

// advance moves a bookmark on by what holds now of the tuples after a serial number,
// as far as that leaves no gap. A new one may take the place of any other.
func (b *bookmarks) advance(key codec.Raw, after uint64, to bookmark) {
	b.lock()
	defer b.mu.Unlock()
	mark := b.marks[key]
	if len(key) > maxBookmarkKey || after > mark.held {
		return
	}
	if after <= mark.unmatched {
		mark.unmatched = max(mark.unmatched, to.unmatched)
	}
	if mark.held = max(mark.held, to.held); b.marks == nil {
		b.marks = map[codec.Raw]bookmark{}
	}
	b.marks[key] = mark
	for other := range b.marks {
		if len(b.marks) > maxBookmarks && other != key {
			delete(b.marks, other)
		}
	}
}
