package raftlog

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
)

const (
	// lockWait is how long to wait for another process to let go of the log.
	lockWait = 100 * time.Millisecond
	// diskRetry is the pause between attempts on a disk that refuses writes.
	diskRetry = 250 * time.Millisecond
)

// A disk is Raft's log and vote. It keeps a full disk from ending the process.
type disk struct {
	dir string
	// swapping is held to use files, and exclusively to replace them.
	swapping sync.RWMutex
	files    logFiles
	// stored is notified after each attempt to store entries.
	stored wake.Signal
	// closing ends the wait for room, and must be set before the disk is written.
	closing <-chan struct{}
	// failing says that the last write failed, and lastFailure is the latest cause.
	failing     atomic.Bool
	lastFailure atomic.Pointer[error]
	raising     sync.Mutex
	// waiting counts the goroutines that wait for room.
	waiting atomic.Int32
	// abandoned says that a wait for room was given up, so nothing more may be written.
	abandoned atomic.Bool
}

func openDisk(dir string) (*disk, error) {
	files, err := openForWriting(dir)
	return &disk{dir: dir, files: files, stored: wake.NewSignal()}, err
}

// use keeps the files from being replaced until done is called.
func (d *disk) use() (done func()) {
	d.swapping.RLock()
	return d.swapping.RUnlock
}

func (d *disk) FirstIndex() (uint64, error) {
	defer d.use()()
	return d.files.entries.FirstIndex()
}

func (d *disk) LastIndex() (uint64, error) {
	defer d.use()()
	return d.files.entries.LastIndex()
}

func (d *disk) DeleteRange(first, last uint64) error {
	defer d.use()()
	return d.files.entries.DeleteRange(first, last)
}

func (d *disk) Get(key []byte) ([]byte, error) {
	defer d.use()()
	return d.files.vote.Get(key)
}

func (d *disk) GetUint64(key []byte) (uint64, error) {
	defer d.use()()
	return d.files.vote.GetUint64(key)
}

func (d *disk) Close() error {
	defer d.use()()
	return d.files.Close()
}

func (d *disk) StoreLog(l *raft.Log) error { return d.StoreLogs([]*raft.Log{l}) }

func (d *disk) StoreLogs(logs []*raft.Log) error {
	defer d.stored.Notify()
	for _, l := range logs {
		if version := versionOf(l); version != 0 {
			if err := d.raiseFormat(version); err != nil {
				return err
			}
		}
	}
	return d.write(func() error { return d.files.entries.StoreLogs(logs) })
}

func (d *disk) write(do func() error) error {
	defer d.use()()
	if d.abandoned.Load() {
		return d.note(raft.ErrRaftShutdown)
	}
	return d.note(do())
}

func (d *disk) raiseFormat(version wire.Version) error {
	d.raising.Lock()
	defer d.raising.Unlock()
	return d.note(raiseFormat(d.dir, version))
}

func (d *disk) GetLog(index uint64, l *raft.Log) error {
	defer d.use()()
	return d.files.entries.GetLog(index, l)
}

// SetUint64 saves a term. It waits until the disk takes it, since Raft would panic at an error.
func (d *disk) SetUint64(key []byte, term uint64) error {
	d.insist(func() error { return d.raise(key, term) })
	return nil
}

// insist repeats attempt until it succeeds. If the member closes first, it abandons the disk.
func (d *disk) insist(attempt func() error) (succeeded bool) {
	if attempt() == nil {
		return true
	}
	d.waiting.Add(1)
	defer d.waiting.Add(-1)
	for attempt() != nil {
		select {
		case <-time.After(diskRetry):
		case <-d.closing:
			d.abandoned.Store(true)
			return false
		}
	}
	return true
}

func (d *disk) raise(key []byte, term uint64) error {
	d.raising.Lock()
	defer d.raising.Unlock()
	if saved, _ := d.GetUint64(key); saved >= term {
		return nil
	}
	return d.write(func() error { return d.files.vote.SetUint64(key, term) })
}

func (d *disk) Set(key, value []byte) error {
	return d.write(func() error { return d.files.vote.Set(key, value) })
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
