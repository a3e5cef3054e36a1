package registrar

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/internal/lookup/statedir"
)

// A journal file is a line that gives its format, and then blocks. A block has
// the length and CRC-32C of its payload, the CRC-32C of those eight bytes, and
// the payload. Where each is synced before the next is written, only the last can be torn.
const (
	journalMagic   = "djinn-registrar"
	journalVersion = 1
	blockHeader    = 12
)

// A journal appends blocks to one file.
type journal struct {
	path, magic string
	remedy      string   // ends the report of damage
	file        *os.File // nil until rewritten, and after a failed write
	size        int
	unsynced    bool
}

var payloadBuffers = sync.Pool{New: func() any { return new([]byte) }}

// payloadsOf yields the encoding of each part, which is good until the next.
func payloadsOf[T any](parts iter.Seq[[]T]) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		buffer := payloadBuffers.Get().(*[]byte)
		defer payloadBuffers.Put(buffer)
		for part := range parts {
			*buffer, _ = codec.Append((*buffer)[:0], part) // every field was encoded or checked before
			if !yield(*buffer) {
				return
			}
		}
	}
}

func (j *journal) writeBlock(w io.Writer, payload []byte) error {
	header := binary.BigEndian.AppendUint32(make([]byte, 0, blockHeader), uint32(len(payload)))
	header = binary.BigEndian.AppendUint32(header, crc32.Checksum(payload, lazy.Castagnoli()))
	header = binary.BigEndian.AppendUint32(header, crc32.Checksum(header, lazy.Castagnoli()))
	j.size += blockHeader + len(payload)
	if _, err := w.Write(header); err != nil {
		return err
	}
	_, err := w.Write(payload)
	return err
}

// read returns the payloads in the file, which need not exist. With damage, it returns those before it too.
func (j *journal) read() ([][]byte, error) {
	data, err := os.ReadFile(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	line, rest, _ := bytes.Cut(data, []byte("\n"))
	var version int
	if _, err := fmt.Sscanf(string(line), j.magic+" %d", &version); err != nil || version < 1 {
		return nil, j.damaged("it does not start as a registrar's journal does")
	}
	if version > journalVersion {
		return nil, fault.Invalidf("%s has format %d, but this djinn reads up to %d: upgrade it", j.path, version, journalVersion)
	}
	var payloads [][]byte
	for len(rest) >= blockHeader {
		header, body := rest[:blockHeader], rest[blockHeader:]
		size := binary.BigEndian.Uint32(header)
		if crc32.Checksum(header[:8], lazy.Castagnoli()) != binary.BigEndian.Uint32(header[8:]) {
			if len(bytes.Trim(rest, "\x00")) == 0 {
				break // the file grew, but the data never arrived
			}
			return payloads, j.damaged(fmt.Sprintf("bad block header at byte %d", len(data)-len(rest)))
		}
		if uint64(size) > uint64(len(body)) {
			break
		}
		if crc32.Checksum(body[:size], lazy.Castagnoli()) != binary.BigEndian.Uint32(header[4:]) {
			// The first block was synced before the file got its name.
			if int(size) == len(body) && len(payloads) > 0 {
				break
			}
			return payloads, j.damaged(fmt.Sprintf("bad checksum at byte %d", len(data)-len(rest)))
		}
		payloads, rest = append(payloads, body[:size]), body[size:]
	}
	if len(payloads) == 0 {
		return nil, j.damaged("it is cut short")
	}
	return payloads, nil
}

func (j *journal) damaged(why string) error {
	return fault.Invalidf("%s is damaged (%s)%s", j.path, why, j.remedy)
}

// rewrite replaces the file with one that has these blocks, of which there must be at least one.
func (j *journal) rewrite(payloads iter.Seq[[]byte]) error {
	j.close()
	err := statedir.ReplaceFile(j.path, func(w io.Writer) (err error) {
		if j.size, err = fmt.Fprintf(w, "%s %d\n", j.magic, journalVersion); err != nil {
			return err
		}
		for payload := range payloads {
			if err := j.writeBlock(w, payload); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

// append adds a block. After an error from it or from sync, only rewrite may follow.
func (j *journal) append(payload []byte) error {
	j.unsynced = true
	return j.closeOn(j.writeBlock(j.file, payload))
}

// sync makes the blocks so far outlast a power cut.
func (j *journal) sync() error {
	if !j.unsynced {
		return nil
	}
	j.unsynced = false
	return j.closeOn(statedir.Sync(j.file))
}

func (j *journal) closeOn(err error) error {
	if err != nil {
		j.close()
	}
	return err
}

func (j *journal) close() {
	if j.file != nil {
		j.file.Close() // everything in it has been synced, or is about to be rewritten
		j.file, j.unsynced = nil, false
	}
}
