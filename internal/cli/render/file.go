package render

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/statedir"
)

// maxLinks ends a loop of symbolic links.
const maxLinks = 40

// A File is the path of an [Output] that readers see whole, before or after each change.
type File string

// IsEmpty implements [Output].
func (f File) IsEmpty() bool {
	info, err := os.Stat(string(f))
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

// Replace implements [Output]. It follows symbolic links, and keeps the file's mode and, where it may, its owner.
func (f File) Replace(text string) (changed bool, err error) {
	path, old, err := resolve(string(f))
	if err == nil && old != nil && !old.Mode().IsRegular() {
		return false, fault.Invalidf("%s is not a regular file; to print the result, give - as OUT", f)
	}
	if err == nil && old != nil && old.Size() == int64(len(text)) {
		if held, err := os.ReadFile(path); err == nil && string(held) == text {
			return false, nil
		}
	}
	if err == nil {
		err = replace(path, old, text)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // Its path is that of the temporary file.
	}
	if err != nil {
		return false, fmt.Errorf("cannot write %s, by way of a new file in its directory: %w", f, err)
	}
	_ = statedir.SyncDir(filepath.Dir(path)) // After a power cut, the old file is rendered again.
	return true, nil
}

// Marker returns a path for [Job.Marker], which is hidden beside the file.
func (f File) Marker() string {
	path, _, err := resolve(string(f))
	if err != nil {
		path = string(f) // Replace will report it.
	}
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".djinn-pending")
}

// resolve follows links, even to a file that is not there yet, whose info is nil.
func resolve(path string) (string, fs.FileInfo, error) {
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", nil, err
		}
		path = filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		} else if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, info, err
		}
		if path, err = os.Readlink(path); err != nil {
			return "", nil, err
		} else if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path // Join would drop a ".." that follows a link.
		}
	}
	return "", nil, errors.New("too many symbolic links")
}

func replace(path string, old fs.FileInfo, text string) error {
	mode := fs.FileMode(0o666) // less the umask
	if old != nil {
		mode = 0o600
	}
	// The leading dot keeps it out of a pattern such as conf.d/*.
	next, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".djinn-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = next.WriteString(text); err == nil && old != nil {
		keepOwner(next, old)
		err = next.Chmod(old.Mode())
	}
	if err = errors.Join(err, next.Sync(), next.Close()); err == nil {
		err = os.Rename(next.Name(), path)
	}
	if err != nil {
		os.Remove(next.Name())
	}
	return err
}
