package raftlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// Format is the newest format of a data directory and of a snapshot, and so of
// a backup. Each has the format of its store's version.
const Format = wire.Newest

// A snapshot is the magic text, the format and the length of the header (each
// four bytes, big-endian), the header, the machine's own bytes, and a CRC-32C
// of all these.
const (
	snapshotMagic  = "djinn store\n"
	snapshotPrefix = len(snapshotMagic) + 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *state[R]) snapshot() func(io.Writer) error {
	s.mu.Lock()
	h, version := s.header, s.version.Load()
	writeMachine := s.machine.Snapshot(h.Now)
	s.mu.Unlock()
	return func(w io.Writer) error {
		saved, err := codec.Marshal(h)
		if err != nil {
			return err
		}
		start := binary.BigEndian.AppendUint32([]byte(snapshotMagic), version)
		start = binary.BigEndian.AppendUint32(start, uint32(len(saved)))
		sum := crc32.New(castagnoli)
		buffered := bufio.NewWriterSize(io.MultiWriter(w, sum), 64<<10)
		if _, err := buffered.Write(append(start, saved...)); err != nil {
			return err
		}
		if err := writeMachine(buffered); err != nil {
			return err
		}
		if err := buffered.Flush(); err != nil {
			return err
		}
		_, err = w.Write(sum.Sum(nil))
		return err
	}
}

func (s *state[R]) restore(snapshot []byte) error {
	h, body, err := parseSnapshot(snapshot)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.machine.Restore(h.Now, bytes.NewReader(body)); err != nil {
		return fault.Invalidf("its contents cannot be read: %w", err)
	}
	s.header = h
	s.version.Store(binary.BigEndian.Uint32(snapshot[len(snapshotMagic):]))
	return nil
}

// CheckStart refuses what its first bytes show to be no snapshot that can be read.
func CheckStart(start []byte) error {
	if !bytes.HasPrefix(start, []byte(snapshotMagic)) {
		return fault.Invalidf("it is not a backup of a Djinn store")
	}
	if len(start) < snapshotPrefix+crc32.Size {
		return fault.Invalidf("it is cut short")
	}
	if format := binary.BigEndian.Uint32(start[len(snapshotMagic):]); format > Format {
		return fault.Invalidf("it %s", newerFormat(format))
	}
	return nil
}

func parseSnapshot(snapshot []byte) (h header, body []byte, err error) {
	if err := CheckStart(snapshot); err != nil {
		return h, nil, err
	}
	end := len(snapshot) - crc32.Size
	size := binary.BigEndian.Uint32(snapshot[len(snapshotMagic)+4:])
	body = snapshot[snapshotPrefix:end]
	if crc32.Checksum(snapshot[:end], castagnoli) != binary.BigEndian.Uint32(snapshot[end:]) || int64(size) > int64(len(body)) {
		return h, nil, fault.Invalidf("it is damaged or cut short: its checksum is wrong")
	}
	h, err = codec.Decode[header](codec.Raw(body[:size]))
	return h, body[size:], err
}

func newerFormat(format uint32) string {
	return fmt.Sprintf("has format %d, from a newer Djinn; this one reads up to format %d", format, Format)
}

// NewIdentity returns the identity of a store that starts at the given time.
func NewIdentity(name string, id uuid.UUID, now time.Time) Identity {
	return Identity{Name: name, ID: id, Epoch: uint64(max(now.UnixMicro(), 1))}
}

// nextEpoch is the least epoch that passes the tokens of this one, even if the
// wall clock is wrong. No store grants a token every microsecond.
func (h header) nextEpoch() uint64 {
	return h.Identity.Epoch + uint64((h.Now - h.Began).Microseconds()) + 1
}

// Successor returns the identity that follows l's at the given time.
func (l *Log[R]) Successor(now time.Time) Identity {
	h := l.state.current()
	h.Now = l.Now()
	next := NewIdentity(h.Identity.Name, h.Identity.ID, now)
	next.Epoch = max(next.Epoch, h.nextEpoch())
	return next
}

// Seed returns the snapshot of an empty store. It uses up scratch.
func Seed[R any](scratch Machine[R], identity Identity) ([]byte, error) {
	s := &state[R]{machine: scratch}
	s.begin(identity)
	return s.snapshotBytes()
}

// Reseed returns a snapshot with the contents of backup, in a new epoch that is
// identity's or later. The store keeps the backup's ID, unless it changes its
// name and so is a copy. Reseed uses up scratch.
func Reseed[R any](scratch Machine[R], backup []byte, identity Identity) ([]byte, error) {
	s := &state[R]{machine: scratch}
	if err := s.restore(backup); err != nil {
		return nil, err
	}
	if s.header.Identity.Name == identity.Name {
		identity.ID = s.header.Identity.ID
	}
	identity.Epoch = max(identity.Epoch, s.header.nextEpoch())
	s.begin(identity)
	s.header.Written = true
	return s.snapshotBytes()
}

func (s *state[R]) snapshotBytes() ([]byte, error) {
	var b bytes.Buffer
	err := s.snapshot()(&b)
	return b.Bytes(), err
}
