package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"github.com/djinn/djinn/internal/base/lazy"
)

// A record is an entry as a segment holds it. These are the places of its fields, which are big-endian.
const (
	atChecksum = 0 // a CRC-32C of the rest
	atSize     = 4 // of the data
	atIndex    = 8
	atBatch    = 16 // the first index of its append
	atTerm     = 24
	atType     = 32
	atData     = 33

	// recordAlignment is what the library rounds each record's place in the file to.
	recordAlignment = 8
)

var (
	errChecksum = errors.New("its checksum is wrong")
)

// A part is one segment of a log.
type part struct {
	info types.SegmentInfo
	// last is its last entry that no later part replaces. It is below the base if there is none.
	last    uint64
	entries types.SegmentWriter // nil while the file is closed
	size    int                 // about what its appends take
	scratch []byte
}

func newPart(id, base uint64) *part {
	// With no limit, the library never seals a segment.
	return &part{info: types.SegmentInfo{ID: id, BaseIndex: base, MinIndex: base, SizeLimit: math.MaxUint32}, last: base - 1}
}

// nextID counts in its upper half. The lower is random and starts each checksum,
// so that nothing in a user's data passes for one of the segment's records.
func nextID(previous uint64) uint64 { return (previous>>32+1)<<32 | uint64(rand.Uint32()) }

func (p *part) name() string { return segment.FileName(p.info) }

func (p *part) checksum(record []byte) uint32 {
	return crc32.Update(uint32(p.info.ID), lazy.Castagnoli(), record[atSize:])
}

func (p *part) append(entries []*raft.Log) error {
	records := make([]types.LogEntry, len(entries))
	size := 0
	for _, entry := range entries {
		size += atData + len(entry.Data)
	}
	p.scratch, p.size = slices.Grow(p.scratch[:0], size), p.size+size
	free := p.scratch[:size]
	for i, entry := range entries {
		record := free[:atData+len(entry.Data)]
		free = free[len(record):]
		binary.BigEndian.PutUint32(record[atSize:], uint32(len(entry.Data)))
		binary.BigEndian.PutUint64(record[atIndex:], entry.Index)
		binary.BigEndian.PutUint64(record[atBatch:], entries[0].Index)
		binary.BigEndian.PutUint64(record[atTerm:], entry.Term)
		record[atType] = byte(entry.Type)
		copy(record[atData:], entry.Data)
		binary.BigEndian.PutUint32(record[atChecksum:], p.checksum(record))
		records[i] = types.LogEntry{Index: entry.Index, Data: record}
	}
	return p.entries.Append(records)
}

// startsWithRecord reports whether data starts with an intact record of this segment.
func (p *part) startsWithRecord(data []byte) bool {
	if len(data) < atData {
		return false
	}
	end := atData + uint64(binary.BigEndian.Uint32(data[atSize:]))
	return end <= uint64(len(data)) && binary.BigEndian.Uint32(data[atChecksum:]) == p.checksum(data[:end])
}

func (p *part) read(index uint64, entry *raft.Log) error {
	buffer, err := p.entries.GetLog(index)
	if err != nil {
		return err
	}
	defer buffer.Close()
	record := buffer.Bs
	if !p.startsWithRecord(record) || binary.BigEndian.Uint64(record[atIndex:]) != index ||
		int(binary.BigEndian.Uint32(record[atSize:])) != len(record)-atData {
		return errChecksum
	}
	*entry = raft.Log{
		Index: index, Term: binary.BigEndian.Uint64(record[atTerm:]),
		Type: raft.LogType(record[atType]), Data: bytes.Clone(record[atData:]),
	}
	return nil
}

// reached returns how far the log must have come, given the part's whole file. The library stops at
// the first thing that it cannot read, but only the last append can be torn. So a record that lies
// beyond that place proves that all appends before its own were whole.
func (p *part) reached(file []byte) uint64 {
	reached := p.last
	for rest := file; len(rest) >= atData; rest = rest[recordAlignment:] {
		batch := binary.BigEndian.Uint64(rest[atBatch:])
		if batch > reached+1 && batch-reached < uint64(len(file)) && p.startsWithRecord(rest) {
			reached = batch - 1
		}
	}
	return reached
}
