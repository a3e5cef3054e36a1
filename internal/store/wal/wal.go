// Package wal keeps Raft's entries in append-only files, with one sync for each append.
//
// The files are hashicorp/raft-wal's segments, and that library writes them and
// finds their last whole append. The list of them is this package's, and is
// nothing but their names: a segment replaces the entries of earlier ones from its
// own first on. A segment takes appends only until one fails or is torn, so nothing
// is ever written over the remains of another.
package wal

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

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
	// found is the size of the newest segment at Open, and used is that without its last zeros.
	found, used int

	dropping  sync.Mutex
	appending sync.Mutex // guards the next three
	tail      *part      // takes the appends; nil if the next starts a segment
	lastID    uint64
	end       *os.File // endFile, or nil until StartWriting

	mu          sync.Mutex // guards the rest, and the parts
	parts       []*part    // oldest first
	readers     []*part    // the open ones but the tail, in the order opened
	first, last uint64     // of the entries that follow each other without a gap
}

// Create makes an empty log in dir, which must exist.
func Create(dir string) error {
	l := &Log{dir: dir, filer: segment.NewFiler(dir, files{})}
	p, err := l.createPart(1) // A directory with no segment has lost them.
	if err != nil {
		return err
	}
	return errors.Join(p.entries.Close(), statedir.SyncDir(dir))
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
	var held place
	for _, l.lastID = range slices.Sorted(maps.Keys(bases)) {
		p := newPart(l.lastID, bases[l.lastID])
		found, err := l.filer.RecoverTail(p.info)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name(), err)
		}
		if found.LastIndex() > p.last {
			p.last = found.LastIndex()
			held = place{p.info.ID, p.last}
		}
		found.Close()
		l.add(p)
	}
	if end, err := readEnd(dir); err != nil {
		return nil, err
	} else if held.before(end) {
		return nil, fmt.Errorf("it had entries up to %d, and the last of them are missing or changed", end.index)
	}
	newest := l.parts[len(l.parts)-1]
	data, err := os.ReadFile(l.path(newest))
	l.reached, l.found, l.used = newest.reached(data), len(data), len(bytes.TrimRight(data, "\x00"))
	return l, err
}

func (l *Log) path(p *part) string { return filepath.Join(l.dir, p.name()) }

// StartWriting must come once, before any other use of a log that is to change. It makes what Open found durable: a
// process that was killed may have left an append that it had not synced, and which this one is about to vouch for.
// Appends then go on in the newest segment, where there is room even if the disk has filled since.
func (l *Log) StartWriting() (err error) {
	if l.end, err = os.OpenFile(filepath.Join(l.dir, endFile), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	p := l.parts[len(l.parts)-1]
	f, err := os.OpenFile(l.path(p), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(syncData(f), statedir.SyncDir(l.dir)); err != nil || p.last < p.info.BaseIndex {
		return errors.Join(err, f.Close())
	}
	tail := openFile{file: &growingFile{File: f, size: int64(l.found), used: int64(l.used)}}
	if p.entries, err = segment.NewFiler(l.dir, tail).RecoverTail(p.info); err != nil {
		return errors.Join(err, f.Close())
	}
	l.tail, p.size = p, l.used
	return nil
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
		if err := p.append(entries); err == nil {
			l.mu.Lock()
			p.last = entries[len(entries)-1].Index
			l.last = p.last
			l.mu.Unlock()
			l.noteEnd(p.info.ID, entries)
			return nil
		} else if !errors.Is(err, types.ErrSealed) {
			l.leaveTail()
			return err
		}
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
	p.last = entries[len(entries)-1].Index
	l.add(p)
	l.mu.Unlock()
	l.tail = p
	l.noteEnd(p.info.ID, entries)
	return nil
}

func (l *Log) noteEnd(segmentID uint64, stored []*raft.Log) {
	_, _ = l.end.WriteAt(place{segmentID, stored[len(stored)-1].Index}.encode(), 0) // If it fails, the file is only behind.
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
	if l.end != nil {
		_ = errors.Join(syncData(l.end), l.end.Close()) // If it fails, the log is as after a power cut.
		l.end = nil
	}
	return nil
}
