package statedir

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
)

// ErrLocked means that someone else holds a lock.
var ErrLocked = errors.New("locked by another process")

// A Lock is a file held exclusively. The system releases it if the process dies.
type Lock struct {
	file    *os.File
	release sync.Once
}

// TryLock takes the lock at path, creating its directory, or fails with ErrLocked.
func TryLock(path string) (*Lock, error) {
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return nil, err
	}
	return lockFile(path, false)
}

func lockFile(path string, wait bool) (*Lock, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := lockOpenFile(f, wait); err != nil {
			f.Close()
			return nil, err
		}
		// The last holder may have deleted the file between our opening and locking it.
		opened, err := f.Stat()
		if named, _ := os.Stat(path); err == nil && os.SameFile(opened, named) {
			return &Lock{file: f}, nil
		}
		f.Close()
		if err != nil {
			return nil, err
		}
	}
}

// Close releases the lock and deletes its file. A nil Lock holds nothing.
func (l *Lock) Close() error {
	if l != nil {
		l.release.Do(func() {
			os.Remove(l.file.Name()) // a file left behind does no harm
			l.file.Close()
		})
	}
	return nil
}
