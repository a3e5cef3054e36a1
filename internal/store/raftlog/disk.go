package raftlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/djinn/djinn/internal/store/wire"
)

const (
	// lockWait is how long to wait for another process to let go of the log.
	lockWait = 100 * time.Millisecond
	// diskRetry is the pause between attempts on a disk that refuses writes.
	diskRetry = 250 * time.Millisecond
)

// A disk is Raft's log and vote in bbolt. It adds the checksums that bbolt
// lacks, and keeps a full disk from ending the process.
type disk struct {
	dir string
	// swapping is held to use store, and exclusively to replace it.
	swapping sync.RWMutex
	store    *raftboltdb.BoltStore
	// closing ends the wait for room, and must be set before the disk is written.
	closing <-chan struct{}
	// failing says that the last write failed, and lastFailure is the latest cause.
	failing     atomic.Bool
	lastFailure atomic.Pointer[error]
	raising     sync.Mutex
	// waiting counts the goroutines that wait for room.
	waiting atomic.Int32
	// abandoned says that Raft believes in a term that was never saved.
	abandoned atomic.Bool
}

func openDisk(dir string) (*disk, error) {
	return openDiskWith(dir, &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType})
}

func openDiskWith(dir string, options *bbolt.Options) (*disk, error) {
	store, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, logFile), BoltOptions: options, MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, err
	}
	return &disk{store: store, dir: dir}, nil
}

// use keeps the file from being replaced until done is called.
func (d *disk) use() (done func()) {
	d.swapping.RLock()
	return d.swapping.RUnlock
}

func (d *disk) FirstIndex() (uint64, error) {
	defer d.use()()
	return d.store.FirstIndex()
}

func (d *disk) LastIndex() (uint64, error) {
	defer d.use()()
	return d.store.LastIndex()
}

func (d *disk) DeleteRange(first, last uint64) error {
	defer d.use()()
	return d.store.DeleteRange(first, last)
}

func (d *disk) Get(key []byte) ([]byte, error) {
	defer d.use()()
	return d.store.Get(key)
}

func (d *disk) GetUint64(key []byte) (uint64, error) {
	defer d.use()()
	return d.store.GetUint64(key)
}

func (d *disk) Close() error {
	defer d.use()()
	return d.store.Close()
}

func checksum(l *raft.Log) []byte {
	place := binary.BigEndian.AppendUint64(make([]byte, 0, 17), l.Index)
	place = append(binary.BigEndian.AppendUint64(place, l.Term), byte(l.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(place, castagnoli), castagnoli, l.Data))
}

func (d *disk) StoreLog(l *raft.Log) error { return d.StoreLogs([]*raft.Log{l}) }

func (d *disk) StoreLogs(logs []*raft.Log) error {
	if d.abandoned.Load() {
		return raft.ErrRaftShutdown
	}
	summed := make([]*raft.Log, len(logs))
	for i, l := range logs {
		if version := versionOf(l); version != 0 {
			if err := d.raiseFormat(version); err != nil {
				return err
			}
		}
		summed[i] = &raft.Log{Index: l.Index, Term: l.Term, Type: l.Type, Data: l.Data, Extensions: checksum(l)}
	}
	defer d.use()()
	return d.note(d.store.StoreLogs(summed))
}

func (d *disk) raiseFormat(version wire.Version) error {
	d.raising.Lock()
	defer d.raising.Unlock()
	return d.note(raiseFormat(d.dir, version))
}

func (d *disk) GetLog(index uint64, l *raft.Log) error {
	defer d.use()()
	if err := d.store.GetLog(index, l); err != nil {
		return err
	}
	if l.Index != index || !bytes.Equal(l.Extensions, checksum(l)) {
		return errors.New("its checksum is wrong")
	}
	l.Extensions = nil
	return nil
}

// SetUint64 saves a term. It waits until the disk takes it, since Raft would panic at an error.
func (d *disk) SetUint64(key []byte, term uint64) error {
	if d.raise(key, term) == nil {
		return nil
	}
	d.waiting.Add(1)
	defer d.waiting.Add(-1)
	for d.raise(key, term) != nil {
		select {
		case <-time.After(diskRetry):
		case <-d.closing:
			d.abandoned.Store(true)
			return nil
		}
	}
	return nil
}

func (d *disk) raise(key []byte, term uint64) error {
	d.raising.Lock()
	defer d.raising.Unlock()
	defer d.use()()
	if saved, _ := d.store.GetUint64(key); saved >= term {
		return nil
	}
	return d.note(d.store.SetUint64(key, term))
}

func (d *disk) Set(key, value []byte) error {
	if d.abandoned.Load() {
		return raft.ErrRaftShutdown
	}
	defer d.use()()
	return d.note(d.store.Set(key, value))
}

func (d *disk) note(err error) error {
	if err == nil {
		d.failing.Store(false)
		return nil
	}
	failure := fmt.Errorf("%w: %w", ErrStorage, err)
	d.lastFailure.Store(&failure)
	d.failing.Store(true)
	return failure
}

// err says why the last write failed.
func (d *disk) err() error {
	if d.failing.Load() {
		return *d.lastFailure.Load()
	}
	return nil
}
