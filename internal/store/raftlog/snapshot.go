package raftlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/internal/store/wire"
)

// Format is the newest format of a data directory and of a snapshot, and so of
// a backup. Each has the format of its store's version.
const Format = wire.Newest

// A snapshot is the magic text, the format and the length of the header (each
// four bytes, big-endian), the header, the machine's own bytes, and a CRC-32C
// of all these. It can be as large as the store, so it is never held whole.
const (
	snapshotMagic  = "djinn store\n"
	snapshotPrefix = len(snapshotMagic) + 8
	snapshotBuffer = 64 << 10
)

var (
	errChecksum = fault.Invalidf("it is damaged or cut short: its checksum is wrong")
)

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
		sum := crc32.New(lazy.Castagnoli())
		buffered := bufio.NewWriterSize(io.MultiWriter(w, sum), snapshotBuffer)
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

// restore replaces the state with a snapshot, and returns its size.
func (s *state[R]) restore(snapshot io.Reader) (size int64, err error) {
	in := &checkedReader{in: bufio.NewReaderSize(snapshot, snapshotBuffer)}
	version, headerSize, err := in.start()
	if err != nil {
		return 0, err
	}
	if err = s.restoreBody(in, version, headerSize); err != nil {
		// Damage explains a failure better than its effects do.
		if _, cause := io.Copy(io.Discard, in); cause != nil {
			return 0, cause
		}
		return 0, fault.Invalidf("its contents cannot be read: %w", err)
	}
	_, err = io.Copy(io.Discard, in)
	return in.size + crc32.Size, err
}

func (s *state[R]) restoreBody(in io.Reader, version wire.Version, headerSize uint32) (err error) {
	defer func() { // The checksum comes last, so the machine may be given anything.
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	saved, err := io.ReadAll(io.LimitReader(in, int64(min(headerSize, snapshotBuffer))))
	if err != nil {
		return err
	}
	h, err := codec.Decode[header](codec.Raw(saved))
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.machine.Restore(h.Now, in); err != nil {
		return err
	}
	s.header = h
	s.version.Store(version)
	return nil
}

// A checkedReader gives a snapshot without its checksum, and ends with io.EOF only if that is right.
type checkedReader struct {
	in   *bufio.Reader
	sum  uint32
	size int64
	err  error
}

// start reads up to the header. It refuses what is plainly no snapshot that can be read.
func (r *checkedReader) start() (version wire.Version, headerSize uint32, err error) {
	start, err := r.in.Peek(snapshotPrefix + crc32.Size)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return 0, 0, err
	case len(start) < len(snapshotMagic) || string(start[:len(snapshotMagic)]) != snapshotMagic:
		return 0, 0, fault.Invalidf("it is not a backup of a Djinn store")
	case err != nil:
		return 0, 0, fault.Invalidf("it is cut short")
	}
	version, headerSize = binary.BigEndian.Uint32(start[len(snapshotMagic):]), binary.BigEndian.Uint32(start[len(snapshotMagic)+4:])
	if version > Format {
		return 0, 0, fault.Invalidf("it %s", newerFormat(version))
	}
	_, err = io.CopyN(io.Discard, r, int64(snapshotPrefix))
	return version, headerSize, err
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	if last, err := r.in.Peek(crc32.Size + 1); err != nil {
		if r.err = err; errors.Is(err, io.EOF) && binary.BigEndian.Uint32(last) != r.sum {
			r.err = errChecksum
		}
		return 0, r.err
	}
	n, _ := r.in.Read(p[:min(len(p), r.in.Buffered()-crc32.Size)]) // Reading what is buffered cannot fail.
	r.sum, r.size = crc32.Update(r.sum, lazy.Castagnoli(), p[:n]), r.size+int64(n)
	return n, nil
}

func newerFormat(format uint32) string {
	return fmt.Sprintf("has format %d, from a newer Djinn; this one reads up to format %d", format, Format)
}
