// Package lazy builds shared values when they are first used, so that a short command does not pay for them all at its start.
package lazy

import (
	"hash/crc32"
	"regexp"
	"sync"
)

// Regexp returns a function that gives the compiled pattern, and panics if it is malformed.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Castagnoli returns the table of CRC-32C.
func Castagnoli() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) } // which keeps it
