package machine

import (
	"sync"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/tuple"
)

// A space keeps up to maxBookmarks, for templates of up to maxBookmarkKey bytes.
const maxBookmarks, maxBookmarkKey = 32, 256

// bookmarks remember, by template, the serial number up to which no tuple of a space
// matches. That stays true, so a worker that keeps asking pays for one scan. They
// belong to this member's scans, and are no part of the state.
type bookmarks struct {
	mu     sync.Mutex
	serial map[codec.Raw]uint64
}

func bookmarkKey(t tuple.Template) codec.Raw {
	key, _ := codec.Marshal(t) // It was decoded, so it encodes.
	return key
}

func (b *bookmarks) get(key codec.Raw) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.serial[key]
}

// advance moves a bookmark on. A new one may take the place of any other.
func (b *bookmarks) advance(key codec.Raw, serial uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(key) > maxBookmarkKey {
		return
	}
	if b.serial == nil {
		b.serial = map[codec.Raw]uint64{}
	}
	b.serial[key] = max(b.serial[key], serial)
	for other := range b.serial {
		if len(b.serial) > maxBookmarks && other != key {
			delete(b.serial, other)
		}
	}
}
