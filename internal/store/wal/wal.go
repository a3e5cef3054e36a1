// Package wal keeps Raft's entries in append-only files, with one sync for each append.
//
// The files are hashicorp/raft-wal's segments, and that library writes them and
// finds their last whole append. The list of them is this package's, and is
// nothing but their names: a segment replaces the entries of earlier ones from its
// own first on. A segment takes appends only from the run that made it, and only
// until one fails, so nothing is ever written over the remains of a torn append.
package wal

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/segment"

	"github.com/djinn/djinn/internal/lookup/statedir"
)

const (
	// segmentSize is where a segment takes no more appends.
	segmentSize = 4 << 20
	// maxReaders bounds the full segments that are kept open.
	maxReaders = 8
)

// A Log is a [raft.LogStore]. It is safe for concurrent use, and its caller keeps other processes out.
type Log struct {
	dir     string
	filer   *segment.Filer
	reached uint64

	dropping  sync.Mutex
	appending sync.Mutex // guards the next three
	tail      *part      // takes the appends; nil if the next starts a segment
	lastID    uint64
	appended  bool

	mu          sync.Mutex // guards the rest, and the parts
	parts       []*part    // oldest first
	readers     []*part    // the open ones but the tail, in the order opened
	first, last uint64     // of the entries that follow each other without a gap
}

// Create makes an empty log in dir, which must exist.
func Create(dir string) error {
	l := &Log{dir: dir, filer: segment.NewFiler(dir, files{})}
	return l.markEnd()
}

// Open reads the log in dir, and changes nothing.
func Open(dir string) (*Log, error) {
	l := &Log{dir: dir, filer: segment.NewFiler(dir, files{})}
	bases, err := l.filer.List()
	if err != nil {
		return nil, err
	}
	if len(bases) == 0 {
		return nil, errors.New("it has no segments")
	}
	for _, l.lastID = range slices.Sorted(maps.Keys(bases)) {
		p := newPart(l.lastID, bases[l.lastID])
		found, err := l.filer.RecoverTail(p.info)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name(), err)
		}
		p.last = max(p.last, found.LastIndex())
		found.Close()
		l.add(p)
	}
	newest := l.parts[len(l.parts)-1]
	data, err := os.ReadFile(l.path(newest))
	l.reached = newest.reached(data)
	return l, err
}

func (l *Log) path(p *part) string { return filepath.Join(l.dir, p.name()) }

// Sync makes what Open found durable. A process that was killed may have left an
// append that it had not synced, and which this one is about to vouch for.
func (l *Log) Sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, err := os.OpenFile(l.path(l.parts[len(l.parts)-1]), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(syncData(f), f.Close(), statedir.SyncDir(l.dir))
}

// Reached is an index up to which Open found proof that entries had been stored.
// If neither the log nor a snapshot has them all, they were lost to damage and not to a power cut.
func (l *Log) Reached() uint64 { return l.reached }

// add makes p the newest part. The caller holds mu.
func (l *Log) add(p *part) {
	if base := p.info.BaseIndex; p.last >= base {
		if base <= l.last {
			for _, earlier := range l.parts {
				earlier.last = min(earlier.last, base-1)
			}
		}
		if l.last == 0 || base > l.last+1 || base < l.first {
			l.first = base
		}
		l.last = p.last
	}
	l.parts = append(l.parts, p)
}

// FirstIndex is 0 for an empty log.
func (l *Log) FirstIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, nil
}

// LastIndex is 0 for an empty log.
func (l *Log) LastIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last, nil
}

// GetLog reads an entry, and checks it.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index < l.first {
		return raft.ErrLogNotFound
	}
	for _, p := range slices.Backward(l.parts) {
		if p.info.BaseIndex <= index && index <= p.last {
			if err := l.openReader(p); err != nil {
				return err
			}
			return p.read(index, entry)
		}
	}
	return raft.ErrLogNotFound
}

func (l *Log) openReader(p *part) error {
	if p.entries != nil {
		return nil
	}
	entries, err := l.filer.RecoverTail(p.info)
	if err != nil {
		return err
	}
	if len(l.readers) == maxReaders {
		l.closeFile(l.readers[0])
	}
	p.entries, l.readers = entries, append(l.readers, p)
	return nil
}

// closeFile leaves p to be opened when it is next read. The caller holds mu.
func (l *Log) closeFile(p *part) {
	if p.entries != nil {
		p.entries.Close() // All that it holds is synced.
		p.entries = nil
	}
	l.readers = slices.DeleteFunc(l.readers, func(open *part) bool { return open == p })
}

// StoreLog is StoreLogs for one entry.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs stores consecutive entries durably, all or none. They replace every entry from the
// first one's index on. After a gap, which Raft leaves for a snapshot, they replace all.
// If the error says that the disk is full, they will not turn up after a restart either.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.appending.Lock()
	defer l.appending.Unlock()
	if p := l.tail; p != nil && p.size < segmentSize && entries[0].Index == p.last+1 {
		if err := p.append(entries); err != nil {
			l.leaveTail()
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		p.last = entries[len(entries)-1].Index
		l.last = p.last
		return nil
	}
	l.leaveTail()
	p, err := l.createPart(entries[0].Index)
	if err != nil {
		return err
	}
	if err := p.append(entries); err != nil {
		p.entries.Close()
		_ = os.Remove(l.path(p)) // It is empty, and so replaces nothing if it stays.
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p.last = entries[len(entries)-1].Index
	l.add(p)
	l.tail, l.appended = p, true
	return nil
}

func (l *Log) createPart(base uint64) (p *part, err error) {
	l.lastID = nextID(l.lastID)
	p = newPart(l.lastID, base)
	p.entries, err = l.filer.Create(p.info)
	return p, err
}

func (l *Log) leaveTail() {
	if l.tail != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.closeFile(l.tail)
		l.tail.scratch, l.tail = nil, nil
	}
}

// DeleteRange drops the oldest entries, up to last. Those that share a segment with
// later ones are there again after a restart.
//
// It leaves a range that reaches the log's end. Raft deletes such a range only to
// store other entries there, and does not recover if the one works and the other fails.
func (l *Log) DeleteRange(_, last uint64) error {
	l.dropping.Lock()
	defer l.dropping.Unlock()
	for p := l.dropOldest(last); p != nil; p = l.dropOldest(last) {
		// One at a time, or a power cut could bring back entries without those that replaced them.
		if err := l.filer.Delete(p.info.BaseIndex, p.info.ID); err != nil {
			return err
		}
		l.mu.Lock()
		l.parts = slices.Delete(l.parts, 0, 1)
		l.mu.Unlock()
	}
	return nil
}

// dropOldest hides the entries up to last, and returns the oldest part if it holds no others.
func (l *Log) dropOldest(last uint64) *part {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last >= l.last {
		return nil
	}
	l.first = max(l.first, last+1)
	oldest := l.parts[0]
	if oldest.last >= max(l.first, oldest.info.BaseIndex) {
		return nil
	}
	l.closeFile(oldest)
	return oldest
}

// markEnd adds an empty segment, whose name says how far the log has come.
func (l *Log) markEnd() error {
	p, err := l.createPart(l.last + 1)
	if err != nil {
		return err
	}
	return errors.Join(p.entries.Close(), statedir.SyncDir(l.dir))
}

// Close releases the files.
func (l *Log) Close() error {
	l.appending.Lock()
	defer l.appending.Unlock()
	l.leaveTail()
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.readers) > 0 {
		l.closeFile(l.readers[0])
	}
	if l.appended {
		l.appended = false
		_ = l.markEnd() // Without it, the log is as after a crash.
	}
	return nil
}
