package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft-wal/types"

	"github.com/djinn/djinn/internal/lookup/statedir"
)

const (
	// maxPadding bounds the zeros that are written ahead of a segment's end.
	maxPadding = 256 << 10
	// minRoom is how many of them are kept, so that a store on a disk that has filled can still start.
	minRoom = 16 << 10
)

var zeros [maxPadding]byte

// syncData makes a file's contents outlast a power cut. A test replaces it to learn what would.
var syncData = datasync

// files is the file system as the library sees it.
type files struct{}

func (files) ListDir(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), ".") { // as macOS leaves on foreign disks
			names = append(names, e.Name())
		}
	}
	return names, err
}

func (files) Create(dir, name string, _ uint64) (types.WritableFile, error) {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	return &growingFile{File: f}, err
}

func (files) Delete(dir, name string) error {
	if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return statedir.SyncDir(dir)
}

func (files) OpenReader(dir, name string) (types.ReadableFile, error) {
	return os.Open(filepath.Join(dir, name))
}

// OpenWriter opens a segment that has been closed, which is only ever read.
func (files) OpenWriter(dir, name string) (types.WritableFile, error) {
	return os.Open(filepath.Join(dir, name))
}

// An openFile is a file system whose segment is open already.
type openFile struct {
	files
	file *growingFile
}

func (o openFile) OpenWriter(string, string) (types.WritableFile, error) { return o.file, nil }

// A growingFile is the newest segment. Each append is one WriteAt and one Sync, and is taken back if either fails.
type growingFile struct {
	*os.File
	start int64 // of the latest append
	size  int64
	used  int64 // by earlier runs: only zeros follow
}

// WriteAt keeps zeros ahead of small appends. The next ones then overwrite
// blocks that the file has, and their syncs need not record a new size.
func (f *growingFile) WriteAt(data []byte, offset int64) (int, error) {
	if offset < f.used {
		return 0, types.ErrSealed // by the remains of a torn append
	}
	f.start = offset
	if _, err := f.File.WriteAt(data, offset); err != nil {
		return 0, f.takeBack(err)
	}
	end := offset + int64(len(data))
	f.size = max(f.size, end)
	if padding := min(max(end, 2*minRoom), maxPadding); f.size-end < minRoom && int64(len(data)) <= padding/4 {
		n, _ := f.File.WriteAt(zeros[:end+padding-f.size], f.size) // The append needs none of it.
		f.size += int64(n)
	}
	return len(data), nil
}

func (f *growingFile) Sync() error {
	err := syncData(f.File)
	if err == nil && f.start == 0 {
		err = statedir.SyncDir(filepath.Dir(f.Name()))
	}
	if err != nil {
		return f.takeBack(err)
	}
	return nil
}

// takeBack returns an error that matches cause only if the append is gone for good.
func (f *growingFile) takeBack(cause error) error {
	if err := errors.Join(f.Truncate(f.start), syncData(f.File)); err != nil {
		return fmt.Errorf("%s, and the write could not be taken back: %s", cause.Error(), err.Error())
	}
	return cause
}
