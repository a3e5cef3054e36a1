package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/djinn/djinn/internal/base/lazy"
)

// endFile holds the place of the last entry that was synced. Appends do not wait for
// it to be synced too, so after a power cut it may be behind, but it is never ahead.
const endFile = "end"

// A place is an entry in a segment. Later appends have later places, even if they shorten the log.
type place struct{ segment, index uint64 }

func (p place) before(q place) bool {
	return p.segment < q.segment || p.segment == q.segment && p.index < q.index
}

func (p place) encode() []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, 20), p.segment)
	data = binary.BigEndian.AppendUint64(data, p.index)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, lazy.Castagnoli()))
}

// readEnd returns the zero place if the file is missing or garbled, since the log is whole without it.
func readEnd(dir string) (place, error) {
	data, err := os.ReadFile(filepath.Join(dir, endFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return place{}, err
	}
	if len(data) >= 16 {
		if p := (place{binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])}); bytes.HasPrefix(data, p.encode()) {
			return p, nil
		}
	}
	return place{}, nil
}
