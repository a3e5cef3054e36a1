package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/djinn/djinn/internal/base/fault"
)

// MaxLineSize bounds one line of JSON, in bytes. It leaves room for the largest tuple, fully escaped.
const MaxLineSize = 8 << 20

// A Line is one line of JSON Lines, without the space around it.
type Line struct {
	Number int
	Text   []byte
}

// Lines yields each line that is not blank, as soon as it is whole. An error is the last thing yielded.
func Lines(r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		scanner := bufio.NewScanner(asUTF8(r))
		scanner.Buffer(nil, MaxLineSize)
		number := 1
		for ; scanner.Scan(); number++ {
			text := bytes.TrimSpace(scanner.Bytes())
			if len(text) > 0 && !yield(Line{number, bytes.Clone(text)}, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{Number: number}, fault.Errorf(fault.ErrLimit, "line %d: line size is over the limit of %d bytes", number, MaxLineSize))
		} else if err != nil {
			yield(Line{Number: number}, fmt.Errorf("line %d: %w", number, err))
		}
	}
}

// Text reads all of r, up to MaxLineSize bytes.
func Text(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(asUTF8(r), MaxLineSize+1))
	if len(text) > MaxLineSize {
		return "", fault.Errorf(fault.ErrLimit, "the input is over the limit of %d bytes", MaxLineSize)
	}
	return string(text), err
}
