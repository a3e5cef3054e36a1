package raftlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/djinn/djinn/internal/base/lazy"
)

// A boltLog holds the entries of a store of version 1. It adds the checksums that bbolt lacks.
type boltLog struct{ *raftboltdb.BoltStore }

func checksum(l *raft.Log) []byte {
	place := binary.BigEndian.AppendUint64(make([]byte, 0, 17), l.Index)
	place = append(binary.BigEndian.AppendUint64(place, l.Term), byte(l.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(place, lazy.Castagnoli()), lazy.Castagnoli(), l.Data))
}

func (b boltLog) StoreLogs(logs []*raft.Log) error {
	summed := make([]*raft.Log, len(logs))
	for i, l := range logs {
		summed[i] = &raft.Log{Index: l.Index, Term: l.Term, Type: l.Type, Data: l.Data, Extensions: checksum(l)}
	}
	return b.BoltStore.StoreLogs(summed)
}

func (b boltLog) GetLog(index uint64, l *raft.Log) error {
	if err := b.BoltStore.GetLog(index, l); err != nil {
		return err
	}
	if l.Index != index || !bytes.Equal(l.Extensions, checksum(l)) {
		return errors.New("its checksum is wrong")
	}
	l.Extensions = nil
	return nil
}
