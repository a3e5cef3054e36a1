package secure

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
)

const maxFileSize = 1 << 20

// readText reads a file that a person may have edited.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileSize {
		return "", fmt.Errorf("%s: %w", path, fault.Limit("file size", len(data), maxFileSize))
	}
	return strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

// statements yields the number and words of each line that is not blank. A word
// that starts with # begins a comment.
func statements(text string) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		for i, line := range strings.Split(text, "\n") {
			var words []string
			for word := range strings.FieldsSeq(line) {
				if strings.HasPrefix(word, "#") {
					break
				}
				words = append(words, word)
			}
			if words != nil && !yield(i+1, words) {
				return
			}
		}
	}
}

// isExposed reports whether every user can read the file. Windows has no such bit.
func isExposed(path string) bool {
	info, err := os.Stat(path)
	return err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o004 != 0
}

// CreateFile writes a new file that only its owner can read. It never replaces one.
func CreateFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
